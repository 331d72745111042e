package contest

import (
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rebuf/rebuf/internal/usage"
)

const (
	liveHeapBytes = 128 << 20
	warmUp        = time.Second
	window        = 2 * time.Second
	// The first contender, which is stock, goes on for more windows until it has seen this many collections.
	stockCollections = 3
	mostWindows      = 30
)

// A sample is the cost of one operation, and the peak memory of the process.
type sample struct {
	CPU            time.Duration
	AllocatedBytes int64
	PeakRSS        int64
}

func measure(concurrency int, collections uint32, operate func() error) (sample, error) {
	defer runtime.KeepAlive(usage.BuildLiveHeap(liveHeapBytes))
	usage.GrowToGoal()
	if _, err := repeat(concurrency, warmUp, operate); err != nil {
		return sample{}, err
	}
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	headroom := usage.Headroom()
	cpuBefore, _, errBefore := usage.Process()
	var count int64
	for windows := 0; windows == 0 || after.NumGC-before.NumGC < collections; windows++ {
		if windows == mostWindows {
			return sample{}, fmt.Errorf("saw fewer than %d collections in %v", collections, mostWindows*window)
		}
		more, err := repeat(concurrency, window, operate)
		if err != nil {
			return sample{}, err
		}
		count += more
		runtime.ReadMemStats(&after)
	}
	cpuAfter, peakRSS, errAfter := usage.Process()
	var charge time.Duration // for the share of a collection that the garbage will cause
	var err error
	if after.NumGC == before.NumGC {
		charge, err = usage.CollectionCost(float64(after.TotalAlloc-before.TotalAlloc) / headroom)
	}
	return sample{
		CPU:            (cpuAfter - cpuBefore + charge) / time.Duration(count),
		AllocatedBytes: int64(after.TotalAlloc-before.TotalAlloc) / count,
		PeakRSS:        peakRSS,
	}, errors.Join(err, errBefore, errAfter)
}

// repeat returns how many operations ran, which is at least one for each goroutine.
func repeat(concurrency int, duration time.Duration, operate func() error) (int64, error) {
	deadline := time.Now().Add(duration)
	errs := make([]error, concurrency)
	var count atomic.Int64
	var running sync.WaitGroup
	for i := range concurrency {
		running.Go(func() {
			for {
				errs[i] = operate()
				count.Add(1)
				if errs[i] != nil || time.Now().After(deadline) {
					return
				}
			}
		})
	}
	running.Wait()
	return count.Load(), errors.Join(errs...)
}

// median takes the middle of each figure by itself.
func median(samples []sample) sample {
	middle := func(figure func(sample) int64) int64 {
		var figures []int64
		for _, s := range samples {
			figures = append(figures, figure(s))
		}
		slices.Sort(figures)
		return figures[len(figures)/2]
	}
	return sample{
		CPU:            time.Duration(middle(func(s sample) int64 { return int64(s.CPU) })),
		AllocatedBytes: middle(func(s sample) int64 { return s.AllocatedBytes }),
		PeakRSS:        middle(func(s sample) int64 { return s.PeakRSS }),
	}
}
