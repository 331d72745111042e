package core_test

import (
	"runtime"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/rebuf/rebuf/internal/testpb"
	"github.com/rebuf/rebuf/internal/testutil"
)

func TestRequestIsLentWholeOnlyIfEveryWaitingCallWantsThat(t *testing.T) {
	r := newRig()
	waiting := r.LendRequests(proto.MessageName(new(testpb.Blob)))
	for _, test := range []struct {
		whole, own int32
		want       bool
	}{{0, 0, false}, {2, 0, true}, {2, 1, false}, {0, 1, false}} {
		waiting.WantWhole.Store(test.whole)
		waiting.WantOwn.Store(test.own)
		m := new(testpb.Blob)
		err := r.Unmarshal(testutil.Frames([]byte("\x22\x00")), m)
		if lent := r.CollectRequest(m); err != nil || lent.Whole != test.want {
			t.Errorf("%+v: lent whole = %t (%v)", test, lent.Whole, err)
		}
	}
}

func TestWholeRequestIsKnownAfterACollection(t *testing.T) {
	r, m := newRig(), new(testpb.Blob)
	waiting := r.LendRequests(proto.MessageName(m))
	waiting.WantWhole.Store(1)
	err := r.Unmarshal(testutil.Frames([]byte("\x22\x00")), m)
	runtime.GC() // which takes the record of its memory
	if lent := r.CollectRequest(m); err != nil || !lent.Whole || waiting.WantWhole.Load() != 1 {
		t.Errorf("lent whole = %t, with %d calls waiting (%v)", lent.Whole, waiting.WantWhole.Load(), err)
	}
}
