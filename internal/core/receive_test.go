package core_test

import (
	"bytes"
	"sync"
	"testing"

	"google.golang.org/grpc/encoding"

	"github.com/rebuf/rebuf/internal/bufpool"
	"github.com/rebuf/rebuf/internal/core"
	"github.com/rebuf/rebuf/internal/grpcadapter"
	"github.com/rebuf/rebuf/internal/message"
	"github.com/rebuf/rebuf/internal/testpb"
	"github.com/rebuf/rebuf/internal/testutil"
	"github.com/rebuf/rebuf/pool"
)

const loanSize = 2 << 10

// A rig is a Recycler with scopes, and its codec.
type rig struct {
	*core.Recycler
	encoding.CodecV2
	pool *pool.Pool
}

func newRig() *rig {
	p, _ := pool.New()
	r := core.New(core.Settings{Pool: (*bufpool.Pool)(p), Scoped: []string{"/a.B/C"}})
	return &rig{r, grpcadapter.NewCodec(r), p}
}

// decodeNumbered gives m a payload whose bytes and length follow from id.
func (r *rig) decodeNumbered(t *testing.T, m *testpb.Proto3, id int) {
	if err := r.Unmarshal(testutil.Frames(testutil.Field(1, testutil.Pattern(id, loanSize+id))), m); err != nil {
		t.Error(err)
	}
}

func TestEachOfManyReceiversGetsItsOwnLoan(t *testing.T) {
	const count = 1000 // several for each bucket
	r := newRig()
	messages := make([]testpb.Proto3, count)
	for range 2 { // the buckets are free again
		for id := range messages {
			r.Expect(&messages[id], message.LendPayloads)
		}
		for id := range messages {
			r.decodeNumbered(t, &messages[id], id)
		}
		for id := range messages {
			testutil.Churn(r.pool)
			if !bytes.Equal(messages[id].GetData(), testutil.Pattern(id, loanSize+id)) {
				t.Fatalf("message %d was recycled with another", id)
			}
			loan, _ := r.Collect(&messages[id])
			if loan.Weight != loanSize+id {
				t.Fatalf("message %d has a loan of %d bytes, want %d", id, loan.Weight, loanSize+id)
			}
			loan.Release(false)
		}
	}
}

func TestMessageBorrowsOnlyWhileExpected(t *testing.T) {
	r, m := newRig(), new(testpb.Proto3)
	if !r.Expect(m, message.LendPayloads) || r.Expect(m, message.LendNothing) {
		t.Fatal("want the outer of two interceptors to be the receiver")
	}
	r.decodeNumbered(t, m, 1)
	if loan, decoded := r.Collect(m); loan.Empty() || !decoded {
		t.Errorf("the receiver has %d bytes and decoded = %v, want a payload", loan.Weight, decoded)
	}
	r.Expect(m, message.LendPayloads)
	if _, decoded := r.Collect(m); decoded {
		t.Error("a message that was not decoded is reported as decoded")
	}
	before := r.Heap.Borrowed()
	r.Expect(m, message.LendNothing)
	r.decodeNumbered(t, m, 2)
	r.Collect(m)
	r.decodeNumbered(t, m, 3)
	if r.Heap.Borrowed() > before {
		t.Error("a message that nobody wants to borrow for was lent memory")
	}
}

// An interceptor may give up on a call, and return while the reply is being decoded.
func TestLateLoanGoesToNoOtherMessage(t *testing.T) {
	r := newRig()
	for id := range 2000 {
		m := new(testpb.Proto3)
		r.Expect(m, message.LendPayloads)
		var decoding sync.WaitGroup
		started := make(chan struct{})
		decoding.Go(func() {
			close(started)
			r.decodeNumbered(t, m, id)
		})
		<-started
		loan, _ := r.Collect(m)
		decoding.Wait()
		if !loan.Empty() && loan.Weight != loanSize+id {
			t.Fatalf("message %d has a loan of %d bytes", id, loan.Weight)
		}
		loan.Release(false)
	}
}
