package scope

import (
	"sync/atomic"

	"github.com/rebuf/rebuf/internal/block"
)

// A Method is one whose calls may borrow, with its counts.
type Method struct {
	block.Method
	// WholeMessages means that all of a received message is lent, and not just its payloads.
	WholeMessages bool
	// ReceivedBytesFields means that a message which might have borrowed had data in a bytes
	// field. It is set only under a block.FullWatcher.
	ReceivedBytesFields atomic.Bool
	// These count a client's calls that could not borrow: their context had no scope, or did not end
	// with its handler's.
	WithoutScope, WithOwnCancellation block.Counter
	Sides                             block.Sides
	// Calls counts those that have started, and Outcomes what has become of them.
	Calls    block.Counter
	Outcomes [outcomeCount]block.Counter
}

// An Outcome is what became of a call's memory.
type Outcome uint8

// Every outcome but Recycled is a reason for abandoning. Package rebuf's AbandonStats
// describes them.
const (
	Recycled Outcome = iota
	Failed
	Canceled
	Requested
	Disabled
	OtherCodec
	Overflowed
	UnscopedHandler
	outcomeCount
)

// Count returns how many calls have had the given outcome.
func (m *Method) Count(o Outcome) uint64 { return uint64(m.Outcomes[o].Load()) }

// Admit counts a call, and reports whether it may borrow from heap.
func (m *Method) Admit(heap *block.Heap) bool {
	m.Calls.Add(1)
	if m.IsOff(heap) {
		m.Outcomes[Disabled].Add(1)
		return false
	}
	return true
}

// IsOff reports whether a kill switch keeps m's calls from borrowing from heap.
func (m *Method) IsOff(heap *block.Heap) bool { return m.Off.Load() || heap.Off() }

// countReceived counts the memory of a received message as lent to a call of m, which may be nil.
func (m *Method) countReceived(memory *block.List) {
	if m != nil && !memory.Empty() {
		m.Lifted.Add(memory.LendTo(&m.Method))
	}
}

// A tally holds the calls that wait to learn their outcome from some holdings.
type tally struct {
	method *Method
	count  int
	others *tally // most scopes see one method
}

func (t *tally) add(m *Method) {
	for t.method != nil && t.method != m {
		if t.others == nil {
			t.others = new(tally)
		}
		t = t.others
	}
	t.method = m
	t.count++
}

// settle counts the waiting calls, and forgets them.
func (t *tally) settle(o Outcome) {
	for calls := t; calls != nil && calls.method != nil; calls = calls.others {
		if o == Recycled && calls.method.Off.Load() {
			calls.method.Outcomes[Disabled].Add(calls.count)
		} else {
			calls.method.Outcomes[o].Add(calls.count)
		}
	}
	*t = tally{}
}
