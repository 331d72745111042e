package autopool_test

import (
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/rebuf/rebuf/autopool"
	"github.com/rebuf/rebuf/internal/testutil"
)

func TestWithCollectionOff(t *testing.T) {
	collectOnlyOnRequest(t)
	p := newBytes(t, mib)
	for range 100 {
		if !isZero(p.Make(64 * kib)) {
			t.Fatal("the slice is not zeroed")
		}
	}
	wantStats(t, p.Stats(), autopool.Stats{Misses: 100, ArmedBytes: mib, BudgetBytes: mib})
	testutil.RunFinalizers(t)
	wantStats(t, p.Stats(), autopool.Stats{Misses: 100, ReturnedBytes: mib, IdleBytes: mib, BudgetBytes: mib})
}

func TestWithFinalizersBlocked(t *testing.T) {
	collectOnlyOnRequest(t)
	var blocked atomic.Bool
	gate := make(chan struct{})
	unblock := sync.OnceFunc(func() { close(gate) })
	defer unblock()
	runtime.SetFinalizer(new([64]byte), func(*[64]byte) {
		blocked.Store(true)
		<-gate
	})
	testutil.CollectUntil(t, "the finalizer goroutine is blocked", blocked.Load)

	p := newBytes(t, mib)
	before := testutil.LiveHeap()
	for range 10 {
		for range 32 {
			scribble(p.Make(64 * kib))
		}
		runtime.GC()
	}
	wantStats(t, p.Stats(), autopool.Stats{Misses: 320, ArmedBytes: mib, BudgetBytes: mib})
	if grown := testutil.LiveHeap() - before; grown > 2*mib {
		t.Errorf("the heap grew by %d bytes, on a budget of %d", grown, mib)
	}

	unblock()
	testutil.Eventually(t, "the arrays come back", func() bool { return p.Stats().ReturnedBytes == mib })
}

func TestKeptMemoryLeavesTheBudget(t *testing.T) {
	collectOnlyOnRequest(t)
	p := newBytes(t, mib)
	kept := p.Make(mib)
	for range 3 {
		churn(t, p, 1, 64*kib)
	}
	wantStats(t, p.Stats(), autopool.Stats{Misses: 4, BudgetBytes: mib})
	runtime.KeepAlive(kept)

	// It is ordinary memory now, and does not come back.
	churn(t, p, 1, 64*kib)
	p.Make(64 * kib)
	wantStats(t, p.Stats(), autopool.Stats{
		Hits: 1, Misses: 5, ReturnedBytes: 64 * kib, ReusedBytes: 64 * kib, ArmedBytes: 64 * kib, BudgetBytes: mib,
	})
}

func TestReuseLastsBesideAGrowingCache(t *testing.T) {
	collectOnlyOnRequest(t)
	p := newBytes(t, mib)
	var cache [][]byte
	for cycle := range 30 {
		before := p.Stats().Hits
		cache = append(cache, p.Make(64*kib), p.Make(64*kib))
		churn(t, p, 30, 64*kib)
		if hits := p.Stats().Hits - before; cycle > 0 && hits < 8 {
			t.Fatalf("%d hits with %d slices kept, want at least half of the budget's 16", hits, len(cache))
		}
	}
	runtime.KeepAlive(cache)
}

func TestIdleMemoryIsFreedAndNeverLive(t *testing.T) {
	collectOnlyOnRequest(t)
	p := newBytes(t, 16*mib)
	testutil.RunFinalizers(t)
	before := testutil.LiveHeap()
	churn(t, p, 16, mib)
	if idle := p.Stats().IdleBytes; idle != 16*mib {
		t.Fatalf("%d bytes are idle, want all", idle)
	}
	testutil.RunFinalizers(t)
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	if grown := int(live[0].Value.Uint64()) - before; grown > mib/2 {
		t.Errorf("the live heap grew by %d bytes", grown)
	}
	wantStats(t, p.Stats(), autopool.Stats{Misses: 16, ReturnedBytes: 16 * mib, BudgetBytes: 16 * mib})
}

func TestBudgetFollowsAChangeOfSize(t *testing.T) {
	collectOnlyOnRequest(t)
	p := newBytes(t, mib)
	churn(t, p, 64, 16*kib)
	for range 3 {
		churn(t, p, 4, 256*kib)
	}
	if stats := p.Stats(); stats.ReusedBytes != mib {
		t.Errorf("%+v, want the whole budget reused at the new size", stats)
	}
}

func TestDroppedPoolLeavesNoMemory(t *testing.T) {
	before := testutil.LiveHeap()
	for range 100 {
		newBytes(t, mib).Make(256 * kib)
	}
	testutil.CollectUntil(t, "the pools are gone", func() bool { return testutil.LiveHeap()-before < 128*kib })
}

func TestInsideSynctestBubble(t *testing.T) {
	collectOnlyOnRequest(t)
	synctest.Test(t, func(t *testing.T) {
		p := newBytes(t, mib)
		churn(t, p, 1, 64*kib)
		churn(t, p, 1, 64*kib)
		if hits := p.Stats().Hits; hits != 1 {
			t.Errorf("%d hits, want 1", hits)
		}
	})
}

// fill returns what p has armed or idle once it holds all that it will.
func fill(t *testing.T, p *autopool.Bytes) int {
	t.Helper()
	p.Make(mib) // a pool follows the heap only while it is in use
	testutil.RunFinalizers(t)
	var slices [][]byte
	for range 32 {
		slices = append(slices, p.Make(mib))
	}
	defer runtime.KeepAlive(slices)
	return held(p.Stats())
}

func TestHeapShareFollowsTheHeap(t *testing.T) {
	defer debug.SetGCPercent(debug.SetGCPercent(100))
	p := newBytes(t, 256*mib, autopool.WithHeapShare(0.1))
	capped := newBytes(t, 4*mib, autopool.WithHeapShare(0.1))

	ballast := make([]byte, 64*mib) // a goal of 128 MiB
	if got := fill(t, p); got < 12*mib || got > 20*mib {
		t.Errorf("the pool holds %d bytes, want about a tenth of the goal", got)
	}
	if got := fill(t, capped); got != 4*mib {
		t.Errorf("the pool holds %d bytes, want its budget", got)
	}
	runtime.KeepAlive(ballast)

	// Steady reuse must not keep the pool at its old size.
	fill(t, p)
	for range 4 {
		churn(t, p, 3, mib)
	}
	if got := held(p.Stats()); got > 2*mib {
		t.Errorf("the pool holds %d bytes after the heap shrank", got)
	}
}

func TestHeapShareGivesWayToMemoryLimit(t *testing.T) {
	collectOnlyOnRequest(t) // the goal is then just under the limit
	defer debug.SetMemoryLimit(debug.SetMemoryLimit(200 * mib))
	if got := fill(t, newBytes(t, 256*mib, autopool.WithHeapShare(1))); got > 24*mib {
		t.Errorf("the pool holds %d bytes, beyond the room under the limit", got)
	}
}
