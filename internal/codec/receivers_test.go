package codec_test

import (
	"bytes"
	"sync"
	"testing"

	"github.com/rebuf/rebuf/internal/codec"
	"github.com/rebuf/rebuf/internal/testpb"
	"github.com/rebuf/rebuf/internal/testutil"
)

const loanSize = 2 << 10

// decodeNumbered gives m a payload whose bytes and length follow from id.
func (r *rig) decodeNumbered(t *testing.T, m *testpb.Proto3, id int) {
	if err := r.Unmarshal(testutil.Frames(field(data, testutil.Pattern(id, loanSize+id))), m); err != nil {
		t.Error(err)
	}
}

func TestEachOfManyReceiversGetsItsOwnLoan(t *testing.T) {
	const count = 1000 // several for each bucket
	r := newRig(defaultThreshold, true)
	messages := make([]testpb.Proto3, count)
	for range 2 { // the buckets are free again
		for id := range messages {
			r.Expect(&messages[id], codec.LendPayloads)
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
			if loan.Weight() != loanSize+id {
				t.Fatalf("message %d has a loan of %d bytes, want %d", id, loan.Weight(), loanSize+id)
			}
			loan.Release()
		}
	}
}

func TestMessageBorrowsOnlyWhileExpected(t *testing.T) {
	r, m := newRig(defaultThreshold, true), new(testpb.Proto3)
	if !r.Expect(m, codec.LendPayloads) || r.Expect(m, codec.LendNothing) {
		t.Fatal("want the outer of two interceptors to be the receiver")
	}
	r.decodeNumbered(t, m, 1)
	if loan, decoded := r.Collect(m); loan.Empty() || !decoded {
		t.Errorf("the receiver has %d bytes and decoded = %v, want a payload", loan.Weight(), decoded)
	}
	r.Expect(m, codec.LendPayloads)
	if _, decoded := r.Collect(m); decoded {
		t.Error("a message that was not decoded is reported as decoded")
	}
	before := r.heap.Borrowed()
	r.Expect(m, codec.LendNothing)
	r.decodeNumbered(t, m, 2)
	r.Collect(m)
	r.decodeNumbered(t, m, 3)
	if r.heap.Borrowed() > before {
		t.Error("a message that nobody wants to borrow for was lent memory")
	}
}

// An interceptor may give up on a call, and return while the reply is being decoded.
func TestLateLoanGoesToNoOtherMessage(t *testing.T) {
	r := newRig(defaultThreshold, true)
	for id := range 2000 {
		m := new(testpb.Proto3)
		r.Expect(m, codec.LendPayloads)
		var decoding sync.WaitGroup
		started := make(chan struct{})
		decoding.Go(func() {
			close(started)
			r.decodeNumbered(t, m, id)
		})
		<-started
		loan, _ := r.Collect(m)
		decoding.Wait()
		if !loan.Empty() && loan.Weight() != loanSize+id {
			t.Fatalf("message %d has a loan of %d bytes", id, loan.Weight())
		}
		loan.Release()
	}
}
