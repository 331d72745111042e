package main

import (
	"context"
	"fmt"
	"io"
	"math"

	"github.com/rebuf/rebuf/bench/internal/report"
	"github.com/rebuf/rebuf/bench/internal/trial"
)

const (
	defaultGCPercent = 100
	maxProbes        = 4
	// closeEnough is the share of the target by which a peak may miss it.
	closeEnough = 0.05
	// maxStep bounds the factor between one GOGC and the next, so that a noisy
	// probe cannot send the next one far past the target.
	maxStep = 8
)

// matchRSS measures a contender's peak RSS, and finds the GOGC that gives stock the same.
func matchRSS(ctx context.Context, spec trial.Spec, contender string, progress io.Writer) (match report.RSSMatch, err error) {
	peakOf := func(name string, gcPercent int) (int64, error) {
		spec.Contender, spec.GCPercent = name, gcPercent
		sample, err := runInFreshProcess(ctx, spec)
		fmt.Fprint(progress, "~")
		return sample.PeakRSS, err
	}
	match.Contender = contender
	if match.PeakRSS, err = peakOf(contender, 0); err != nil {
		return match, err
	}
	match.GCPercent, err = searchGCPercent(match.PeakRSS, func(gcPercent int) (int64, error) { return peakOf(trial.SameRSS, gcPercent) })
	return match, err
}

// searchGCPercent returns the probed GOGC whose peak came closest to target. It
// never goes below the default, which would only weaken stock.
func searchGCPercent(target int64, probe func(gcPercent int) (peak int64, err error)) (best int, err error) {
	// A peak is nearly linear in GOGC, so each guess is on the line through the last
	// two probes. Before the first, or where noise has the line fall, it goes through the origin.
	var lastPercent, lastPeak float64
	percent, bestMiss := float64(defaultGCPercent), math.Inf(1)
	for range maxProbes {
		measured, err := probe(int(percent))
		if err != nil {
			return 0, err
		}
		peak, shortfall := float64(measured), float64(target-measured)
		if math.Abs(shortfall) < bestMiss {
			best, bestMiss = int(percent), math.Abs(shortfall)
		}
		slope := (peak - lastPeak) / (percent - lastPercent)
		if slope <= 0 {
			slope = peak / percent
		}
		next := math.Round(min(max(percent+shortfall/slope, defaultGCPercent), maxStep*percent))
		if bestMiss <= closeEnough*float64(target) || next == percent {
			break
		}
		lastPercent, lastPeak, percent = percent, peak, next
	}
	return best, nil
}
