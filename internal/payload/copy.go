package payload

import (
	"reflect"
	"sync"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// ShallowCopy returns a new message whose fields share memory with m's.
//
// It keeps m reachable for as long as it is reachable itself, because services put
// finalizers on their messages to take that memory back. For that it shares one
// allocation with a pointer to m.
func (c *Coder) ShallowCopy(m proto.Message) proto.Message {
	p, original := c.plans.of(m), reflect.ValueOf(m)
	pair := reflect.New(p.copyType()).Elem()
	pair.Field(1).Set(original)
	fields := pair.Field(0)
	copied := fields.Addr().Interface().(proto.Message)
	if original.IsNil() {
		return copied
	}
	if p.layout != nil && p.layout.copyFields(fields, original.Elem()) {
		return copied
	}
	if p.dynamic { // its zero value has no descriptor
		fields.Set(reflect.ValueOf(m.ProtoReflect().New().Interface()).Elem())
	}
	copyFields(copied.ProtoReflect(), m.ProtoReflect(), nil)
	return copied
}

// lazyCopyType returns a function for the type that ShallowCopy allocates for a pointer type.
func lazyCopyType(pointer reflect.Type) func() reflect.Type {
	return sync.OnceValue(func() reflect.Type {
		return reflect.StructOf([]reflect.StructField{
			{Name: "Copy", Type: pointer.Elem()},
			{Name: "Original", Type: pointer},
		})
	})
}

// copyFields makes dst, which is empty, a shallow copy of src. It leaves out the
// field except, unless that is nil.
func copyFields(dst, src protoreflect.Message, except protoreflect.FieldDescriptor) {
	src.Range(func(desc protoreflect.FieldDescriptor, value protoreflect.Value) bool {
		if desc != except {
			dst.Set(desc, value)
		}
		return true
	})
	if unknown := src.GetUnknown(); len(unknown) > 0 {
		dst.SetUnknown(unknown[:len(unknown):len(unknown)])
	}
}
