package codec

import (
	"google.golang.org/protobuf/proto"

	"github.com/rebuf/rebuf/internal/block"
)

// A receiver is an interceptor that waits for a message.
type receiver struct {
	borrows bool
	decoded bool
	memory  block.List
}

// Expect notes that gRPC is about to receive into v. If borrows is set, v's payloads
// go in recycled memory.
//
// If it reports true, the caller must call Collect, with v still alive. It reports
// false if v is foreign, or if an interceptor further out expects it already.
func (e *Engine) Expect(v any, borrows bool) bool {
	return e.Native(v) && e.links.receivers.insert(v, receiver{borrows: borrows})
}

// Collect ends an Expect. It returns the memory lent to v, which the caller owns,
// and reports whether the Engine decoded into v at all.
func (e *Engine) Collect(v any) (memory block.List, decoded bool) {
	r, _ := e.links.receivers.remove(v)
	return r.memory, r.decoded
}

func (l *links) noteDecoding(m proto.Message) (expected, borrows bool) {
	r, mu := l.receivers.lock(m)
	if r == nil {
		return false, false
	}
	defer mu.Unlock()
	r.decoded = true
	return true, r.borrows
}

// deliver gives memory to m's receiver.
func (l *links) deliver(m proto.Message, memory block.List) {
	r, mu := l.receivers.lock(m)
	if r == nil { // an interceptor has given up on the call
		memory.Abandon()
		return
	}
	defer mu.Unlock()
	memory.MoveTo(&r.memory)
}
