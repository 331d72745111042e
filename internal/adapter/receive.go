package adapter

import (
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/rebuf/rebuf/internal/codec"
	"github.com/rebuf/rebuf/internal/scope"
)

// A Receiver is the part of a scope that waits for a message.
type Receiver interface {
	Received(message any, a scope.Arrival)
	Failed(a scope.Arrival)
}

// lendingFor returns what is lent to a message of m, given whether its scope lends now.
func lendingFor(m *scope.Method, borrows bool) codec.Lending {
	switch {
	case !borrows:
		return codec.LendNothing
	case m.WholeMessages:
		return codec.LendWhole
	}
	return codec.LendPayloads
}

// Receive runs recv, which has the transport fill message for a scoped call of m, and tells r how that went.
func Receive[R Receiver](
	engine *codec.Engine, m *scope.Method, r R, message any, borrows bool, recv func() error,
) error {
	expected := engine.Expect(message, lendingFor(m, borrows))
	succeeded := false
	defer func() { // on a panic too, or the next message at this address would borrow
		var a scope.Arrival
		if expected {
			a.Memory, a.Decoded = engine.Collect(message)
			// Connect shows an empty message to no codec. A Keep of it should not end all recycling.
			a.Decoded = a.Decoded || succeeded && isEmpty(message.(proto.Message))
		}
		if succeeded {
			r.Received(message, a)
		} else {
			r.Failed(a)
		}
	}()
	err := recv()
	succeeded = err == nil
	if succeeded && borrows {
		NoteBytesFields(engine.Heap(), m, message)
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
