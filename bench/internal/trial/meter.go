package trial

import (
	"errors"
	"os"
	"runtime"
	"runtime/pprof"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rebuf/rebuf/internal/usage"
)

// A meter counts operations from any goroutine, but only while it measures.
type meter struct {
	measuring    atomic.Bool
	payloadBytes atomic.Int64
	latencies    histogram

	recorded     chan struct{} // closed once an operation has been counted
	markRecorded func()
}

func newMeter() *meter {
	m := &meter{recorded: make(chan struct{})}
	m.markRecorded = sync.OnceFunc(func() { close(m.recorded) })
	return m
}

func (m *meter) record(latency time.Duration, payloadBytes int64) {
	if m.measuring.Load() {
		m.latencies.add(latency)
		m.payloadBytes.Add(payloadBytes)
		m.markRecorded()
	}
}

// measure returns what the process did while window ran. It writes a CPU
// profile of the window to profilePath, unless that is empty.
func (m *meter) measure(profilePath string, window func() error) (Sample, error) {
	if profilePath != "" {
		stop, err := startProfile(profilePath)
		if err != nil {
			return Sample{}, err
		}
		defer stop()
	}

	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	headroom := readCollector().headroom()
	cpuBefore, _, errBefore := usage.Process()
	start := time.Now()
	m.measuring.Store(true)
	err := window()
	m.measuring.Store(false)
	elapsed := time.Since(start)
	cpuAfter, peakRSS, errAfter := usage.Process()
	runtime.ReadMemStats(&after)

	sample := Sample{
		Operations:     m.latencies.count(),
		PayloadBytes:   m.payloadBytes.Load(),
		Elapsed:        elapsed,
		CPU:            cpuAfter - cpuBefore,
		AllocatedBytes: after.TotalAlloc - before.TotalAlloc,
		Allocations:    after.Mallocs - before.Mallocs,
		Collections:    after.NumGC - before.NumGC,
		P50:            m.latencies.quantile(0.50),
		P90:            m.latencies.quantile(0.90),
		P99:            m.latencies.quantile(0.99),
		PeakRSS:        peakRSS,
	}
	if sample.Collections == 0 {
		sample.ChargedCollections = float64(sample.AllocatedBytes) / max(headroom, float64(sample.AllocatedBytes), 1)
	}
	return sample, errors.Join(err, errBefore, errAfter)
}

func startProfile(path string) (stop func(), err error) {
	file, err := os.Create(path)
	if err != nil {
		return nil, err
	}
	if err := pprof.StartCPUProfile(file); err != nil {
		file.Close()
		return nil, err
	}
	return func() {
		pprof.StopCPUProfile()
		file.Close()
	}, nil
}
