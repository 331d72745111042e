package contest

import (
	"errors"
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
	window        = 2 * time.Second // long enough for several of stock's collections
)

// A sample is the cost of one operation, and the peak memory of the process.
type sample struct {
	CPU            time.Duration
	AllocatedBytes int64
	PeakRSS        int64
}

func measure(concurrency int, operate func() error) (sample, error) {
	defer runtime.KeepAlive(usage.BuildLiveHeap(liveHeapBytes))
	if _, err := repeat(concurrency, warmUp, operate); err != nil {
		return sample{}, err
	}
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	cpuBefore, _, errBefore := usage.Process()
	count, err := repeat(concurrency, window, operate)
	cpuAfter, peakRSS, errAfter := usage.Process()
	runtime.ReadMemStats(&after)
	return sample{
		CPU:            (cpuAfter - cpuBefore) / time.Duration(count),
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
