package core

import (
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/rebuf/rebuf/internal/block"
	"github.com/rebuf/rebuf/internal/scope"
)

// NoteBytesFields is for a message that a call of m has received, and might have borrowed. It
// lets a test's checker tell a method whose data was too small from one that receives none.
func NoteBytesFields(heap *block.Heap, m *scope.Method, message any) {
	if heap.Watcher() == nil || m.ReceivedBytesFields.Load() {
		return
	}
	if message, ok := message.(proto.Message); ok && hasBytes(message.ProtoReflect()) {
		m.ReceivedBytesFields.Store(true)
	}
}

// hasBytes reports whether m has data in a bytes field that could be a payload.
func hasBytes(m protoreflect.Message) (found bool) {
	m.Range(func(field protoreflect.FieldDescriptor, value protoreflect.Value) bool {
		if !field.IsExtension() && field.Kind() != protoreflect.GroupKind {
			found = holdsBytes(value)
		}
		return !found
	})
	return found
}

func holdsBytes(value protoreflect.Value) (found bool) {
	switch value := value.Interface().(type) {
	case []byte:
		return len(value) > 0
	case protoreflect.Message:
		return hasBytes(value)
	case protoreflect.List:
		for i := 0; i < value.Len() && !found; i++ {
			found = holdsBytes(value.Get(i))
		}
	case protoreflect.Map:
		value.Range(func(_ protoreflect.MapKey, element protoreflect.Value) bool {
			found = holdsBytes(element)
			return !found
		})
	}
	return found
}
