package parts

import (
	"reflect"

	"google.golang.org/protobuf/proto"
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
	if !original.IsNil() {
		l.copyFields(pair.Field(0), original.Elem())
	}
	return pair.Field(0).Addr().Interface().(proto.Message)
}

// Detach returns a value that equals v, but has a copy of each run of bytes or numbers that starts
// at an address for which expires reports true. V may be of any type, and is only read.
func Detach(v any, expires func(addr uintptr) bool) any {
	w := walker{copies: true, visit: func(part reflect.Value, foreign bool) bool {
		// What is not a message may be a lock or a connection, so no more is copied than must be.
		isLeaf := part.Kind() == reflect.Slice && isPlain(part.Type().Elem().Kind())
		if isLeaf && !expires(part.Pointer()) || foreign && !Any(part.Interface(), expires) {
			return false
		}
		part.Set(shallowCopyOf(part))
		return true
	}}
	return w.walkRoot(v)
}

func shallowCopyOf(part reflect.Value) reflect.Value {
	if part.Kind() == reflect.Slice {
		return reflect.AppendSlice(reflect.Zero(part.Type()), part)
	}
	copied, value := reflect.New(part.Type().Elem()), part.Elem()
	if value.Kind() == reflect.Struct {
		layoutOf(value.Type()).copyFields(copied.Elem(), value)
	} else {
		copied.Elem().Set(value)
	}
	return copied.Convert(part.Type())
}

// deepCopy is proto.Clone, except that it keeps a float of -0 in a field that has no presence.
func deepCopy(m proto.Message) proto.Message {
	copied := proto.Clone(m)
	if !proto.Equal(copied, m) {
		Recode(m, copied)
	}
	return copied
}

// Recode has the library encode src, and decode that into dst, which may be the same. It leaves dst
// alone if src has invalid text, which the codec will report.
func Recode(src, dst proto.Message) {
	if data, err := (proto.MarshalOptions{AllowPartial: true}).Marshal(src); err == nil {
		_ = proto.UnmarshalOptions{AllowPartial: true}.Unmarshal(data, dst) // it is the library's own output
	}
}
