package report

import (
	"slices"

	"github.com/rebuf/rebuf/bench/internal/trial"
)

// A metric is one figure of a sample. Times are in nanoseconds.
type metric func(trial.Sample) float64

func opsPerSecond(s trial.Sample) float64 { return float64(s.Operations) / s.Elapsed.Seconds() }
func mbPerSecond(s trial.Sample) float64  { return float64(s.PayloadBytes) / 1e6 / s.Elapsed.Seconds() }
func timePerOp(s trial.Sample) float64    { return float64(s.Elapsed) / float64(s.Operations) }
func cpuPerOp(s trial.Sample) float64     { return float64(s.CPU) / float64(s.Operations) }
func bytesPerOp(s trial.Sample) float64   { return float64(s.AllocatedBytes) / float64(s.Operations) }
func allocsPerOp(s trial.Sample) float64  { return float64(s.Allocations) / float64(s.Operations) }
func p50(s trial.Sample) float64          { return float64(s.P50) }
func p90(s trial.Sample) float64          { return float64(s.P90) }
func p99(s trial.Sample) float64          { return float64(s.P99) }
func collections(s trial.Sample) float64  { return float64(s.Collections) + s.ChargedCollections }
func peakRSS(s trial.Sample) float64      { return float64(s.PeakRSS) }

func clientCPU(s trial.Sample) float64         { return float64(s.ClientCPU) }
func compressedPercent(s trial.Sample) float64 { return 100 * s.CompressedShare }

// A summary describes one metric over an entry's samples.
type summary struct {
	low, median, high float64
}

func (e Entry) summarize(of metric) summary {
	values := make([]float64, len(e.Samples))
	for i, s := range e.Samples {
		values[i] = of(s)
	}
	return summarize(values)
}

// summarize sorts values, of which there is at least one.
func summarize(values []float64) summary {
	slices.Sort(values)
	n := len(values)
	return summary{low: values[0], median: (values[(n-1)/2] + values[n/2]) / 2, high: values[n-1]}
}

// spread is half the range, as a share of the median.
func (s summary) spread() float64 {
	if s.median == 0 {
		return 0
	}
	return (s.high - s.low) / 2 / s.median
}

// efficiency is the baseline's CPU per operation divided by e's in the same round,
// so higher is better. There is none without the baseline, or for a trial too
// short for the system's CPU clock.
func (c Comparison) efficiency(e Entry) (ratio summary, ok bool) {
	return c.efficiencyAgainst(trial.Baseline, e)
}

func (c Comparison) efficiencyAgainst(contender string, e Entry) (ratio summary, ok bool) {
	i := slices.IndexFunc(c.Entries, func(e Entry) bool { return e.Contender == contender })
	if i < 0 {
		return summary{}, false
	}
	ratios := make([]float64, len(e.Samples))
	for round, own := range e.Samples {
		baseline := c.Entries[i].Samples[round]
		if own.CPU <= 0 || baseline.CPU <= 0 {
			return summary{}, false
		}
		ratios[round] = cpuPerOp(baseline) / cpuPerOp(own)
	}
	return summarize(ratios), true
}
