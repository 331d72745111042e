package sample

import (
	"math"
	"runtime"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rebuf/rebuf/internal/check"
)

func TestMostSampledIsRarelyExceeded(t *testing.T) {
	for _, oneIn := range []int{2, 10, 1000, 100_000} {
		for population := 1; population < 200*oneIn; population += 1 + population/20 {
			p := 1 / float64(oneIn)
			exactly, atMost := math.Pow(1-p, float64(population)), 0.0
			for count := range mostSampled(population, oneIn) + 1 { // the binomial distribution
				atMost += exactly
				exactly *= float64(population-count) / float64(count+1) * p / (1 - p)
			}
			if 1-atMost > 1e-4 {
				t.Errorf("%d slices at one in %d: exceeded with probability %g", population, oneIn, 1-atMost)
			}
		}
	}
}

func TestWatchlistIsBoundedAndExpires(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var w watchlist
		excused := func(Kind, *sample) { t.Error("a suspect was reported") }
		kept := make([]byte, MinAllocation)
		for round := range 4 {
			for i := range 2 * maxSuspects { // each from a site of its own, and so excused
				history := check.History{Allocated: check.Stack{uintptr(round), uintptr(i)}}
				w.add(&sample{held: [][]byte{kept}, ended: time.Now(), history: history})
			}
			for range roundCycles {
				runtime.GC()
			}
			if w.review(1, excused); len(w.round) == 0 || len(w.round) > 2*maxSuspects {
				t.Fatalf("round %d has %d suspects", round, len(w.round))
			}
		}
		<-time.After(maxWatch + time.Second)
		if w.review(1, excused); !w.empty() {
			t.Error("suspects are watched for ever")
		}
		runtime.KeepAlive(kept)
	})
}
