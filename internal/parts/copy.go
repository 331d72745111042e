package parts

import (
	"reflect"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// ShallowCopy returns a new message whose fields share memory with m's, which is generated or dynamic.
//
// It keeps m reachable for as long as it is reachable itself, because services put
// finalizers on their messages to take that memory back. For that it shares one
// allocation with a pointer to m.
func ShallowCopy(m proto.Message) proto.Message {
	original := reflect.ValueOf(m)
	l := layoutOf(original.Type().Elem())
	pair := reflect.New(l.withOriginal()).Elem()
	pair.Field(1).Set(original)
	fields := pair.Field(0)
	copied := fields.Addr().Interface().(proto.Message)
	switch {
	case original.IsNil():
	case l.needsProtoreflect(original.Elem()):
		if fields.Type() == dynamicType { // its zero value has no descriptor
			fields.Set(reflect.ValueOf(m.ProtoReflect().New().Interface()).Elem())
		}
		copyReflected(copied.ProtoReflect(), m.ProtoReflect())
	default:
		l.copyFields(fields, original.Elem())
	}
	return copied
}

// copyFields makes the struct dst, which is zero, a shallow copy of src.
func (l *layout) copyFields(dst, src reflect.Value) {
	for _, i := range l.copied {
		// Reflection takes a float of -0 for zero, but protobuf sends it.
		if value := src.Field(i); value.CanSet() || value.CanFloat() || !value.IsZero() {
			settable(dst.Field(i)).Set(settable(value))
		}
	}
}

func copyReflected(dst, src protoreflect.Message) {
	src.Range(func(desc protoreflect.FieldDescriptor, value protoreflect.Value) bool {
		dst.Set(desc, value)
		return true
	})
	if unknown := src.GetUnknown(); len(unknown) > 0 {
		dst.SetUnknown(unknown[:len(unknown):len(unknown)])
	}
}

// Detach returns a value that equals v, but has a copy of each run of bytes or numbers that starts
// at an address for which expires reports true. V may be of any type, and is only read.
func Detach(v any, expires func(addr uintptr) bool) any {
	leadsToExpiring := func(part reflect.Value) (found bool) {
		Each(part.Interface(), false, func(addr uintptr, _ int) { found = found || expires(addr) })
		return found
	}
	w := walker{copies: true, visit: func(part reflect.Value, at field) bool {
		// What is not a message may be a lock or a connection, so no more is copied than must be.
		isLeaf := part.Kind() == reflect.Slice && isPlain(part.Type().Elem().Kind())
		if isLeaf && !expires(part.Pointer()) || at.foreign && !leadsToExpiring(part) {
			return false
		}
		return replaceWithCopy(part)
	}}
	return w.walkRoot(v)
}

// replaceWithCopy reports whether the copy is shallow, and so shares the parts inside it.
func replaceWithCopy(part reflect.Value) (shallow bool) {
	target := targetOf(part)
	if target.Kind() == reflect.Slice {
		part.Set(reflect.AppendSlice(reflect.Zero(target.Type()), target))
		return true
	}
	copied, value := reflect.New(target.Type().Elem()), target.Elem()
	switch {
	case value.Kind() != reflect.Struct:
		copied.Elem().Set(value)
	case layoutOf(value.Type()).needsProtoreflect(value):
		part.Set(reflect.ValueOf(deepCopy(target.Interface().(proto.Message))))
		return false
	default:
		layoutOf(value.Type()).copyFields(copied.Elem(), value)
	}
	part.Set(copied.Convert(target.Type()))
	return true
}

// deepCopy is proto.Clone, except that it keeps a float of -0 in a field that has no presence.
func deepCopy(m proto.Message) proto.Message {
	copied := proto.Clone(m)
	if proto.Equal(copied, m) {
		return copied
	}
	// An error is invalid text, which the codec will report.
	if data, err := (proto.MarshalOptions{AllowPartial: true}).Marshal(m); err == nil {
		_ = proto.UnmarshalOptions{AllowPartial: true}.Unmarshal(data, copied)
	}
	return copied
}
