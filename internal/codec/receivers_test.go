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
	const count = 1000 // several for each seat
	r := newRig(defaultThreshold, true)
	messages, receipts := make([]testpb.Proto3, count), make([]codec.Receipt, count)
	for range 2 { // the seats are free again
		for id := range messages {
			receipts[id], _ = r.Expect(&messages[id])
		}
		for id := range messages {
			r.decodeNumbered(t, &messages[id], id)
		}
		for id, receipt := range receipts {
			testutil.Churn(r.pool)
			if !bytes.Equal(messages[id].GetData(), testutil.Pattern(id, loanSize+id)) {
				t.Fatalf("message %d was recycled with another", id)
			}
			loan := receipt.Collect()
			if loan.Weight() != loanSize+id {
				t.Fatalf("message %d has a loan of %d bytes, want %d", id, loan.Weight(), loanSize+id)
			}
			loan.Release()
		}
	}
}

func TestMessageBorrowsOnlyWhileExpected(t *testing.T) {
	r, m := newRig(defaultThreshold, true), new(testpb.Proto3)
	outer, _ := r.Expect(m)
	inner, _ := r.Expect(m)
	r.decodeNumbered(t, m, 1)
	if first, second := inner.Collect(), outer.Collect(); first.Empty() || !second.Empty() {
		t.Errorf("the inner call has %d bytes and the outer %d, want the inner to have them all", first.Weight(), second.Weight())
	}
	alone, _ := r.Expect(m)
	r.decodeNumbered(t, m, 2)
	if loan := alone.Collect(); loan.Empty() {
		t.Error("a later call has no loan")
	}
	before := r.heap.Borrowed()
	if r.decodeNumbered(t, m, 3); r.heap.Borrowed() > before {
		t.Error("a message that nobody expects was lent memory")
	}
}

// An interceptor may give up on a call, and return while the reply is being decoded.
func TestLateLoanGoesToNoOtherMessage(t *testing.T) {
	r := newRig(defaultThreshold, true)
	for id := range 2000 {
		m := new(testpb.Proto3)
		receipt, _ := r.Expect(m)
		var decoding sync.WaitGroup
		started := make(chan struct{})
		decoding.Go(func() {
			close(started)
			r.decodeNumbered(t, m, id)
		})
		<-started
		loan := receipt.Collect()
		decoding.Wait()
		if !loan.Empty() && loan.Weight() != loanSize+id {
			t.Fatalf("message %d has a loan of %d bytes", id, loan.Weight())
		}
		loan.Release()
	}
}
