package core

import (
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/rebuf/rebuf/internal/block"
	"github.com/rebuf/rebuf/internal/message"
	"github.com/rebuf/rebuf/internal/scope"
	"github.com/rebuf/rebuf/internal/table"
)

// A Receiver is the part of a scope that waits for a message.
type Receiver interface {
	Received(message any, a scope.Arrival)
	Failed(a scope.Arrival)
}

// lendingFor returns what is lent to a message of m, given whether its scope lends now.
func lendingFor(m *scope.Method, borrows bool) message.Lending {
	switch {
	case !borrows:
		return message.LendNothing
	case m.WholeMessages:
		return message.LendWhole
	}
	return message.LendPayloads
}

// Receive runs recv, which has the transport fill v for a scoped call of m, and tells receiver how that went.
func Receive[R Receiver](r *Recycler, m *scope.Method, receiver R, v any, borrows bool, recv func() error) error {
	expected := r.Expect(v, lendingFor(m, borrows))
	succeeded := false
	defer func() { // on a panic too, or the next message at this address would borrow
		var a scope.Arrival
		if expected {
			a.Memory, a.Decoded = r.Collect(v)
			// Connect shows an empty message to no codec. A Keep of it should not end all recycling.
			a.Decoded = a.Decoded || succeeded && isEmpty(v.(proto.Message))
		}
		if succeeded {
			receiver.Received(v, a)
		} else {
			receiver.Failed(a)
		}
	}()
	err := recv()
	succeeded = err == nil
	if succeeded && borrows {
		NoteBytesFields(r.heap, m, v)
	}
	return err
}

func isEmpty(m proto.Message) bool {
	fields := m.ProtoReflect()
	empty := len(fields.GetUnknown()) == 0
	fields.Range(func(protoreflect.FieldDescriptor, protoreflect.Value) bool {
		empty = false
		return false
	})
	return empty
}

// A receiver is an interceptor that waits for a message.
type receiver struct {
	lending  message.Lending
	unscoped bool // whether it came from ExpectUnscoped
	decoded  bool
	memory   block.List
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

// NoteBytesFields is for a message that a call of m has received, and might have borrowed. It
// lets a test's checker tell a method whose data was too small from one that receives none.
func NoteBytesFields(heap *block.Heap, m *scope.Method, message any) {
	if heap.Watcher() == nil || m.ReceivedBytesFields.Load() || table.Of(message) == nil {
		return
	}
	table.Of(message).EachPart(message.(proto.Message), func(_ uintptr, _ int, kind table.PartKind) bool {
		if kind == table.BytesPart {
			m.ReceivedBytesFields.Store(true)
		}
		return kind != table.BytesPart
	})
}
