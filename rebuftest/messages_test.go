//go:build linux || darwin

package rebuftest_test

import (
	"context"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/rebuf/rebuf"
	"github.com/rebuf/rebuf/internal/testpb"
	"github.com/rebuf/rebuf/internal/testutil"
	"github.com/rebuf/rebuf/rebuftest"
)

var wholeMessages = rebuf.WithMessageScopes(testpb.Blobs_Call_FullMethodName)

func smallTree() *testpb.Blob {
	return &testpb.Blob{Parts: []*testpb.Blob{{Id: 7, Data: []byte("small"), Note: "note"}, {Id: 8}}}
}

// afterCall has a handler choose what to do with its request later, and does that.
func afterCall(t *testing.T, r *rebuf.Recycler, choose func(context.Context, *testpb.Blob) func()) {
	later := make(chan func(), 1)
	l := connect(t, r, handlers{call: func(ctx context.Context, req *testpb.Blob) (*testpb.Blob, error) {
		later <- choose(ctx, req)
		return &testpb.Blob{Parts: req.GetParts()}, nil
	}})
	reply, err := l.Call(t.Context(), smallTree())
	must(t, err)
	if !proto.Equal(reply, smallTree()) {
		t.Errorf("the reply is %v", reply)
	}
	l.server.GracefulStop()
	(<-later)()
}

func TestKeptPartOfAWholeMessage(t *testing.T) {
	for name, choose := range map[string]func(*testpb.Blob) func(){
		"a sub-message": func(req *testpb.Blob) func() {
			part := req.GetParts()[0]
			return func() { readLate([]byte(part.GetNote())) }
		},
		"a sub-message, encoded": func(req *testpb.Blob) func() {
			part := req.GetParts()[1]
			return func() { _, _ = proto.Marshal(part) }
		},
		"a slice": func(req *testpb.Blob) func() {
			parts := req.GetParts()
			return func() { sink = byte(parts[1].GetId()) }
		},
		"small bytes": func(req *testpb.Blob) func() {
			data := req.GetParts()[0].GetData()
			return func() { readLate(data) }
		},
	} {
		t.Run(name, func(t *testing.T) {
			wantCrash(t, func(t *testing.T) {
				afterCall(t, rebuftest.New(t, wholeMessages), func(_ context.Context, req *testpb.Blob) func() { return choose(req) })
			}, "borrowed by /rebuf.test.Blobs/Call after their release", "Accessed at:", "messages_test.go", "Released at:")
		})
	}
}

func TestWholeMessageKeptByTheRules(t *testing.T) {
	inBothModes(t, func(t *testing.T, newRecycler constructor) {
		s := &subject{TB: t}
		afterCall(t, newRecycler(s, wholeMessages), func(ctx context.Context, req *testpb.Blob) func() {
			note, clone := req.GetParts()[0].GetNote(), proto.CloneOf(req)
			loan := rebuf.ScopeFrom(ctx).Keep(req)
			return func() {
				testutil.RunFinalizers(t)
				if !proto.Equal(req, smallTree()) {
					t.Errorf("the kept request is %v", req)
				}
				loan.Release()
				if note != "note" || !proto.Equal(clone, smallTree()) {
					t.Errorf("the string is %q, and the clone %v", note, clone)
				}
			}
		})
		s.wantSilence()
	})
}

func TestLateWriteToAWholeMessage(t *testing.T) {
	for name, write := range map[string]func(parts []*testpb.Blob, first *testpb.Blob){
		"a number": func(_ []*testpb.Blob, first *testpb.Blob) { first.Id = 1 },
		"a list":   func(parts []*testpb.Blob, _ *testpb.Blob) { parts[1] = new(testpb.Blob) },
	} {
		t.Run(name, func(t *testing.T) {
			inBothModes(t, func(t *testing.T, newRecycler constructor) {
				s := &subject{TB: t}
				afterCall(t, newRecycler(s, wholeMessages), func(_ context.Context, req *testpb.Blob) func() {
					parts, first := req.GetParts(), req.GetParts()[0]
					return func() { write(parts, first) }
				})
				s.wantReport("write to a message", "borrowed by /rebuf.test.Blobs/Call after their release")
			})
		})
	}
}

func TestKeptValueThatWasBuiltInAScope(t *testing.T) {
	type pair struct {
		name  string
		count int
	}
	for name, build := range map[string]func(*rebuf.Scope) func(){
		"a number": func(s *rebuf.Scope) func() {
			n := rebuf.NewIn[int](s)
			return func() { sink = byte(*n) }
		},
		"a struct": func(s *rebuf.Scope) func() {
			pairs := rebuf.MakeIn[pair](s, 3)
			pairs[2] = pair{"name", 1}
			return func() { readLate([]byte(pairs[2].name)) }
		},
		"a long list": func(s *rebuf.Scope) func() {
			rebuf.NewIn[int](s)
			numbers := rebuf.MakeIn[uint32](s, 100_000)
			return func() { sink = byte(numbers[99_999]) }
		},
		"a clone": func(s *rebuf.Scope) func() {
			data := rebuf.CloneIn(s, smallTree()).GetParts()[0].GetData()
			return func() { readLate(data) }
		},
	} {
		t.Run(name, func(t *testing.T) {
			wantCrash(t, func(t *testing.T) {
				r := rebuftest.New(t, rebuf.WithScopes(testpb.Blobs_Call_FullMethodName))
				afterCall(t, r, func(ctx context.Context, _ *testpb.Blob) func() { return build(rebuf.ScopeFrom(ctx)) })
			}, "borrowed by /rebuf.test.Blobs/Call after their release", "Accessed at:", "messages_test.go", "Released at:")
		})
	}
}

// The race detector gives opaque structs another field, which must not keep them from being lent.
func TestKeptPartOfAnOpaqueMessage(t *testing.T) {
	wantCrash(t, func(t *testing.T) {
		_, scope := rebuftest.New(t).NewScope(t.Context())
		m := new(testpb.Opaque)
		must(t, scope.Unmarshal(testutil.Field(4, testutil.Field(1, []byte("small"))), m))
		data := m.GetChild().GetData()
		scope.Close()
		readLate(data)
	}, "after their release", "Accessed at:")
}
