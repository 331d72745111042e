package core

import (
	"google.golang.org/protobuf/proto"

	"github.com/rebuf/rebuf/internal/block"
	"github.com/rebuf/rebuf/internal/message"
	"github.com/rebuf/rebuf/internal/table"
)

// A receiver is an interceptor that waits for a message.
type receiver struct {
	lending message.Lending
	decoded bool
	memory  block.List
}

// Expect notes that a transport is about to receive into v.
//
// If it reports true, the caller must call Collect, with v still alive. It reports
// false if v is foreign, or if an interceptor further out expects it already.
func (r *Recycler) Expect(v any, lending message.Lending) bool {
	return table.Of(v) != nil && r.links.receivers.insert(v, receiver{lending: lending})
}

// Collect ends an Expect. It returns the memory lent to v, which the caller owns,
// and reports whether the Recycler decoded into v at all.
func (r *Recycler) Collect(v any) (memory block.List, decoded bool) {
	waiting, _ := r.links.receivers.remove(v)
	return waiting.memory, waiting.decoded
}

func (l *links) noteDecoding(m proto.Message) (lending message.Lending, expected bool) {
	expected = l.receivers.update(m, func(r *receiver) { r.decoded, lending = true, r.lending })
	return lending, expected
}

// deliver gives memory to m's receiver.
func (l *links) deliver(m proto.Message, memory block.List) {
	if !memory.Empty() && !l.receivers.update(m, func(r *receiver) { memory.MoveTo(&r.memory) }) {
		memory.Abandon() // an interceptor has given up on the call
	}
}
