package reclaim

import (
	"runtime"
	"sync/atomic"
	"testing"

	"github.com/rebuf/rebuf/internal/testutil"
)

func TestKeptSliceDoesNotKeepItsPool(t *testing.T) {
	p, err := NewBytes(1<<20, 0, false)
	if err != nil {
		t.Fatal(err)
	}
	var collected atomic.Bool
	runtime.AddCleanup(p.ledger, func(c *atomic.Bool) { c.Store(true) }, &collected)
	kept := p.Make(minSize)
	testutil.CollectUntil(t, "the ledger is collected", collected.Load)
	runtime.KeepAlive(kept)
}
