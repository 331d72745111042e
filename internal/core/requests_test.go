package core

import (
	"runtime"
	"testing"

	"github.com/rebuf/rebuf/internal/address"
	"github.com/rebuf/rebuf/internal/table"
	"github.com/rebuf/rebuf/internal/testpb"
	"github.com/rebuf/rebuf/internal/testutil"
)

// decodeRequest decodes a request for which so many calls are waiting, and reports whether it was lent whole.
func decodeRequest(t *testing.T, wantWhole, wantNothing int32) (r *Recycler, m *testpb.Blob, whole bool) {
	t.Helper()
	names := []string{testpb.Blobs_Call_FullMethodName}
	r, m = New(Settings{Scoped: names, WholeMessages: names}), new(testpb.Blob)
	r.LendRequests()
	r.requestTypeOf(m).wantWhole.Store(wantWhole)
	r.requestTypeOf(m).wantNothing.Store(wantNothing)
	if err := r.Decode(testutil.Frames([]byte("\x22\x00")), m, table.Of(m), true); err != nil {
		t.Fatal(err)
	}
	return r, m, table.ArenaAt(address.OfObject(m.GetParts()[0])) != nil
}

func TestRequestIsLentWholeOnlyIfEveryWaitingCallWantsThat(t *testing.T) {
	for _, test := range []struct {
		wantWhole, wantNothing int32
		whole                  bool
	}{{0, 0, false}, {2, 0, true}, {2, 1, false}, {0, 1, false}} {
		if _, _, whole := decodeRequest(t, test.wantWhole, test.wantNothing); whole != test.whole {
			t.Errorf("%+v: lent whole = %t", test, whole)
		}
	}
}

func TestWholeRequestIsKnownAfterACollection(t *testing.T) {
	r, m, _ := decodeRequest(t, 1, 0)
	part := m.GetParts()[0]
	runtime.GC() // which takes the record of its memory
	r.CollectRequest(nil, m)
	if waiting := r.requestTypeOf(m).wantWhole.Load(); m.GetParts()[0] == part || waiting != 1 {
		t.Errorf("it has ordinary memory: %t, with %d calls waiting", m.GetParts()[0] != part, waiting)
	}
}
