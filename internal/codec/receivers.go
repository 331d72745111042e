package codec

import (
	"google.golang.org/protobuf/proto"

	"github.com/rebuf/rebuf/internal/block"
)

// A Lending says which parts of a message go in recycled memory.
type Lending uint8

const (
	// LendNothing leaves it all to the collector.
	LendNothing Lending = iota
	// LendPayloads lends its large bytes fields.
	LendPayloads
	// LendWhole lends all but its strings and maps.
	LendWhole
)

// A receiver is an interceptor that waits for a message.
type receiver struct {
	lending Lending
	decoded bool
	memory  block.List
}

// Expect notes that gRPC is about to receive into v.
//
// If it reports true, the caller must call Collect, with v still alive. It reports
// false if v is foreign, or if an interceptor further out expects it already.
func (e *Engine) Expect(v any, lending Lending) bool {
	return e.Native(v) && e.links.receivers.insert(v, receiver{lending: lending})
}

// Collect ends an Expect. It returns the memory lent to v, which the caller owns,
// and reports whether the Engine decoded into v at all.
func (e *Engine) Collect(v any) (memory block.List, decoded bool) {
	r, _ := e.links.receivers.remove(v)
	return r.memory, r.decoded
}

func (l *links) expects(m proto.Message) bool {
	r, mu := l.receivers.lock(m)
	if r == nil {
		return false
	}
	mu.Unlock()
	return true
}

func (l *links) noteDecoding(m proto.Message) (_ Lending, expected bool) {
	r, mu := l.receivers.lock(m)
	if r == nil {
		return LendNothing, false
	}
	defer mu.Unlock()
	r.decoded = true
	return r.lending, true
}

// deliver gives memory to m's receiver.
func (l *links) deliver(m proto.Message, memory block.List) {
	if memory.Empty() {
		return
	}
	r, mu := l.receivers.lock(m)
	if r == nil { // an interceptor has given up on the call
		memory.Abandon()
		return
	}
	defer mu.Unlock()
	memory.MoveTo(&r.memory)
}
