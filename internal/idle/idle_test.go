package idle_test

import (
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/rebuf/rebuf/internal/idle"
	"github.com/rebuf/rebuf/internal/testutil"
)

type fullHolder struct{ watch idle.Watch }

func (*fullHolder) Bytes() int64 { return 1 }
func (*fullHolder) Sweep()       {}
func (*fullHolder) Yield()       {}

func usedInABubble(t *testing.T) *fullHolder {
	h := new(fullHolder)
	h.watch.Init(h, &idle.Budget{FollowsLimit: true, Reserved: new(atomic.Int64)})
	synctest.Test(t, func(*testing.T) { h.watch.Holding() })
	return h
}

func TestRealTimerStartsAtTheNextUseOutsideABubble(t *testing.T) {
	h := usedInABubble(t)
	h.watch.Holding()
	if !h.watch.HasRealTimer() {
		t.Error("the watch relies on the timer of a bubble that has ended")
	}
}

func TestRealTimerStartsAfterACollectionWithoutAnyUse(t *testing.T) {
	testutil.CollectUntil(t, "the watch has a real timer", usedInABubble(t).watch.HasRealTimer)
}

func TestSparesLastUntilACollection(t *testing.T) {
	var spares idle.Spares[[64]byte]
	kept := new([64]byte)
	spares.Add(kept)
	for range 5000 {
		spares.Add(new([64]byte))
	}
	testutil.RunFinalizers(t)
	if spares.Take() != kept || spares.Take() != nil {
		t.Error("want only the spare that something else kept alive")
	}
}
