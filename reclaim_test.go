package rebuf_test

import (
	"bytes"
	"context"
	"runtime"
	"testing"

	"github.com/rebuf/rebuf"
	"github.com/rebuf/rebuf/internal/testutil"
)

// untilReused repeats use, with collections between, until memory has come back
// and been handed out count more times.
func (g *rig) untilReused(count uint64, use func()) {
	g.Helper()
	target := g.r.Stats().Reclaim.Hits + count
	testutil.Eventually(g, "memory is reused", func() bool {
		use()
		runtime.GC()
		return g.r.Stats().Reclaim.Hits >= target
	})
}

func TestMakeIsRecycledAndZeroed(t *testing.T) {
	g := newRig(t, rebuf.WithReclaim(8<<20))
	g.untilReused(5, func() {
		data := g.r.Make(payloadSize)
		if !bytes.Equal(data[:cap(data)], make([]byte, payloadSize)) {
			t.Error("Make shows earlier bytes")
		}
		filled(1, data)
	})
}

func TestSurvivingPartsOfPayloadsNeverChange(t *testing.T) {
	g := newRig(t, rebuf.WithReclaim(8<<20))
	requests := make(chan []byte, 1)
	g.start(handlers{call: func(_ context.Context, req *blob) (*blob, error) {
		if req.GetId() == 0 {
			requests <- req.GetData()[100:110]
		}
		return filled(int(req.GetId()), g.r.Make(payloadSize)), nil
	}})
	id := 0
	roundTrip := func() *blob {
		reply, err := g.Other(t.Context(), newBlob(id, payloadSize))
		g.must(err)
		g.check("a reply", reply)
		id++
		return reply
	}
	kept := [][]byte{roundTrip().GetData()[100:110], <-requests}
	g.untilReused(30, func() { roundTrip() })
	for _, part := range kept {
		if !bytes.Equal(part, testutil.Pattern(0, payloadSize)[100:110]) {
			t.Error("a kept part of a payload changed")
		}
	}
}

func TestRequestsAndRepliesAreReclaimed(t *testing.T) {
	if !inOwnProcess(t) {
		return
	}
	r := rebuf.New(rebuf.WithReclaim(8 << 20))
	r.Install()
	g := (&rig{T: t, r: r}).start(handlers{call: echo})
	g.call(t.Context(), newBlob(1, payloadSize))
	if got := r.Stats().Reclaim; got.Hits+got.Misses != 2 {
		t.Errorf("stats = %+v, want a request and a reply", got)
	}
	g.untilReused(2, func() { g.call(t.Context(), newBlob(1, payloadSize)) })

	g.must(r.Disable())
	before := r.Stats().Reclaim
	r.Make(payloadSize)
	g.call(t.Context(), newBlob(1, payloadSize))
	if after := r.Stats().Reclaim; after.Hits+after.Misses != before.Hits+before.Misses {
		t.Errorf("while disabled, stats went from %+v to %+v", before, after)
	}
}

func TestReclaimBudget(t *testing.T) {
	r := rebuf.New(rebuf.WithReclaim(0))
	if len(r.Make(payloadSize)) != payloadSize || r.Stats().Reclaim.ArmedBytes != 0 || len((*rebuf.Recycler)(nil).Make(3)) != 3 {
		t.Error("Make with no budget is not make")
	}
	testutil.WantPanic(t, "budget -1 is negative", func() { rebuf.WithReclaim(-1) })
	testutil.WantPanic(t, "negative size -1", func() { r.Make(-1) })
}
