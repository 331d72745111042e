package rebufconnect

import (
	"context"
	"io"
	"reflect"

	"connectrpc.com/connect/v2"
	"google.golang.org/protobuf/proto"

	"github.com/rebuf/rebuf/internal/address"
	"github.com/rebuf/rebuf/internal/table"
)

// Connect shows an empty message to no codec, and leaves the struct as it was. A struct that is
// being reused would then still point to what it last borrowed, which may be another call's by now.
//
// Nothing in a call says reliably that its message was empty: a CallInfo may be shared, or be another
// stream's. So the struct itself has to show whether a codec has run.

// untouched marks a struct that is about to be received into, as its empty unknown fields. Decoding
// resets them, even if it then leaves every other field as it was.
var untouched = []byte{}

// receiveAfresh runs an HTTP stream's Receive, and leaves nothing of an earlier message in msg. It
// follows none of msg's pointers, which may have expired.
func receiveAfresh(receive func(any) error, msg any) error {
	m, isProto := msg.(proto.Message)
	fields := reflect.Indirect(reflect.ValueOf(msg))
	if !isProto || table.Of(m) == nil || fields.IsZero() { // nothing else is ever lent to
		return receive(msg)
	}
	setEmptyUnknown(m, untouched)
	before := reflect.New(fields.Type())
	before.Elem().Set(fields)

	err := receive(msg)
	if err == nil && address.SameBytes(before.UnsafePointer(), fields.Addr().UnsafePointer(), fields.Type().Size()) {
		proto.Reset(m)
	}
	setEmptyUnknown(m, nil)
	return err
}

func setEmptyUnknown(m proto.Message, empty []byte) {
	if fields := m.ProtoReflect(); len(fields.GetUnknown()) == 0 {
		fields.SetUnknown(empty)
	}
}

// reporting returns an application's codec in a form that shows receiveAfresh when it has run. It
// may merge into a struct without resetting it, and so leave no other trace.
func reporting(c connect.Codec) connect.Codec {
	if stable, ok := c.(connect.StableCodec); ok {
		return reportingStableCodec{stable}
	}
	return reportingCodec{c}
}

type reportingCodec struct{ connect.Codec }

func (c reportingCodec) UnmarshalRead(ctx context.Context, src io.Reader, msg any) error {
	if m, ok := msg.(proto.Message); ok && table.Of(m) != nil {
		if unknown := m.ProtoReflect().GetUnknown(); unknown != nil {
			// A copy has the same contents at another address. That of an empty mark is nil.
			m.ProtoReflect().SetUnknown(append([]byte(nil), unknown...))
		}
	}
	return c.Codec.UnmarshalRead(ctx, src, msg)
}

type reportingStableCodec struct{ connect.StableCodec }

func (c reportingStableCodec) UnmarshalRead(ctx context.Context, src io.Reader, msg any) error {
	return reportingCodec{c.StableCodec}.UnmarshalRead(ctx, src, msg)
}
