package core

import (
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/rebuf/rebuf/internal/message"
	"github.com/rebuf/rebuf/internal/scope"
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
