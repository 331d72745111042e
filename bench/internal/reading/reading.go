// Package reading reads every field of a message once, as an application would. Each way
// returns the same sum: the lengths of the strings and bytes, and the numbers.
package reading

import (
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/rebuf/rebuf/bench/internal/benchpb"
)

// Reader returns the function that reads m's type by its fields, or nil.
func Reader(m proto.Message) func(proto.Message) uint64 {
	switch m.(type) {
	case *benchpb.Traces:
		return func(m proto.Message) uint64 { return traces(m.(*benchpb.Traces)) }
	case *benchpb.Object:
		return func(m proto.Message) uint64 { return object(m.(*benchpb.Object)) }
	case *structpb.Struct:
		return func(m proto.Message) uint64 { return wellKnownStruct(m.(*structpb.Struct)) }
	}
	return nil
}

// Reflecting reads any message, in the only way that hyperpb offers.
func Reflecting(m protoreflect.Message) (sum uint64) {
	m.Range(func(field protoreflect.FieldDescriptor, value protoreflect.Value) bool {
		switch {
		case field.IsList():
			list, kind := value.List(), field.Kind()
			for i := range list.Len() {
				sum += reflected(kind, list.Get(i))
			}
		case field.IsMap():
			sum += reflectedMap(field.MapValue().Kind(), value.Map())
		default:
			sum += reflected(field.Kind(), value)
		}
		return true
	})
	return sum
}

func reflectedMap(kind protoreflect.Kind, entries protoreflect.Map) (sum uint64) {
	entries.Range(func(key protoreflect.MapKey, value protoreflect.Value) bool {
		sum += length(key.String()) + reflected(kind, value)
		return true
	})
	return sum
}

func reflected(kind protoreflect.Kind, value protoreflect.Value) uint64 {
	switch kind {
	case protoreflect.MessageKind:
		return Reflecting(value.Message())
	case protoreflect.StringKind:
		return length(value.String())
	case protoreflect.BytesKind:
		return length(value.Bytes())
	case protoreflect.BoolKind:
		return flag(value.Bool())
	case protoreflect.DoubleKind:
		return uint64(value.Float())
	case protoreflect.EnumKind:
		return uint64(value.Enum())
	case protoreflect.Int32Kind, protoreflect.Int64Kind:
		return uint64(value.Int())
	default:
		return value.Uint()
	}
}

func length[T string | []byte](v T) uint64 { return uint64(len(v)) }

func flag(b bool) uint64 {
	if b {
		return 1
	}
	return 0
}
