package trial

import (
	"context"
	"math"
	"runtime"
	"runtime/metrics"
	"time"
)

// warmUp waits for about warmup. If the collector's period is then at most
// longest, it waits on for the end of a collection and returns that period.
// Otherwise it runs one, so that none falls in a short window by chance, and returns 0.
//
// A collection of the live heap is a large share of a short trial. A window
// that caught two or three by chance would misjudge whoever makes garbage, and
// so would one that paid for the heap's first growth.
func warmUp(ctx context.Context, warmup, longest time.Duration) (period time.Duration, err error) {
	// The first half fills pools, which says nothing of the rate that follows.
	if err := await(ctx, time.After(warmup/2)); err != nil {
		return 0, err
	}
	before := readCollector()
	if err := await(ctx, time.After(warmup/2)); err != nil {
		return 0, err
	}
	period = readCollector().periodSince(before)
	if period > longest {
		runtime.GC()
		return 0, nil
	}
	if collected, err := awaitCollection(ctx, 2*period); !collected {
		return 0, err
	}
	return period, nil
}

// awaitWindow waits for duration, or with a period from warmUp, for the
// nearest whole number of the collector's cycles.
func awaitWindow(ctx context.Context, duration, period time.Duration) error {
	if err := await(ctx, time.After(duration-period/2)); err != nil || period == 0 {
		return err
	}
	_, err := awaitCollection(ctx, 2*period)
	return err
}

// longestStretch bounds, in durations, how long stock's trial goes on for its collections.
const longestStretch = 5

// A quota is the collections that a trial must cover. Only stock has one.
type quota struct {
	lastCycle uint64
	deadline  time.Time
}

func (s Spec) collectionsToCover() int {
	if s.Contender == Baseline || s.Contender == baselineAgain {
		return s.Collections
	}
	return 0
}

func (s Spec) startQuota() quota {
	now := readCollector()
	return quota{lastCycle: now.cycles + uint64(s.collectionsToCover()), deadline: now.at.Add(longestStretch * s.Duration)}
}

// open reports whether the trial should go on.
func (q quota) open() bool {
	now := readCollector()
	return now.cycles < q.lastCycle && now.at.Before(q.deadline)
}

// awaitCollection reports whether a collection ended within limit.
func awaitCollection(ctx context.Context, limit time.Duration) (bool, error) {
	poll := time.NewTicker(5 * time.Millisecond)
	defer poll.Stop()
	for first := readCollector(); ; {
		if err := await(ctx, poll.C); err != nil {
			return false, err
		}
		if now := readCollector(); now.cycles > first.cycles || now.at.Sub(first.at) > limit {
			return now.cycles > first.cycles, nil
		}
	}
}

type collectorState struct {
	at                 time.Time
	cycles             uint64
	allocated          uint64 // ever, in bytes
	liveHeap, heapGoal uint64
}

func readCollector() collectorState {
	samples := []metrics.Sample{
		{Name: "/gc/cycles/total:gc-cycles"}, {Name: "/gc/heap/allocs:bytes"},
		{Name: "/gc/heap/live:bytes"}, {Name: "/gc/heap/goal:bytes"},
	}
	metrics.Read(samples)
	return collectorState{
		at: time.Now(), cycles: samples[0].Value.Uint64(), allocated: samples[1].Value.Uint64(),
		liveHeap: samples[2].Value.Uint64(), heapGoal: samples[3].Value.Uint64(),
	}
}

// headroom is how many bytes can be allocated between one collection and the next.
func (s collectorState) headroom() float64 {
	return float64(s.heapGoal - min(s.liveHeap, s.heapGoal))
}

const never time.Duration = math.MaxInt64

// periodSince estimates the time between collections, from the rate of
// allocation since an earlier state.
func (s collectorState) periodSince(earlier collectorState) time.Duration {
	nanos := s.headroom() / float64(s.allocated-earlier.allocated) * float64(s.at.Sub(earlier.at))
	if nanos < float64(never) { // false for NaN too
		return time.Duration(nanos)
	}
	return never
}
