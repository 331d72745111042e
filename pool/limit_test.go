package pool_test

import (
	"runtime"
	"runtime/debug"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rebuf/rebuf/internal/testutil"
	"github.com/rebuf/rebuf/pool"
)

func TestPoolGivesWayNearTheLimitAndStillReuses(t *testing.T) {
	testutil.Alone(t, func(t *testing.T) {
		debug.SetGCPercent(-1)
		p, fixed := newPool(t), newPool(t, pool.WithMaxIdle(64<<20))
		debug.SetMemoryLimit(400 << 20)
		cycle(p, 20, 1<<20)
		cycle(fixed, 20, 1<<20)
		testutil.RunFinalizers(t)
		testutil.RunFinalizers(t)
		if idle := p.Stats().IdleBytes; idle != 20<<20 {
			t.Errorf("far from the limit, %d bytes are idle, want all 20 MiB", idle)
		}

		ballast := make([]byte, 200<<20)
		runtime.GC()
		testutil.Eventually(t, "the pool yields", func() bool { return p.Stats().IdleBytes == 0 })
		cycle(p, 70, 1<<20) // more than the cap of 50
		cycle(p, 70, 1<<20)
		if misses := totals(p).Misses; misses != 70 {
			t.Errorf("%d misses, want 70: what gave way can be reused until the next collection", misses)
		}
		if idle := fixed.Stats().IdleBytes; idle != 20<<20 {
			t.Errorf("a pool with a cap of its own has %d bytes idle, want all 20 MiB", idle)
		}
		runtime.KeepAlive(ballast)
	})
}

func TestPoolThatWasUsedInOneBubbleDrainsInAnother(t *testing.T) {
	p := newPool(t)
	synctest.Test(t, func(*testing.T) {
		time.Sleep(time.Hour)
		cycle(p, 3, 1<<16)
	})
	synctest.Test(t, func(t *testing.T) {
		cycle(p, 3, 1<<16)
		time.Sleep(21 * time.Second)
		if idle := p.Stats().IdleBytes; idle != 0 {
			t.Errorf("%d bytes idle after 20 seconds", idle)
		}
	})
}
