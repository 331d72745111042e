// Package parts goes through the memory that any value points to, for the work that few messages
// need: finding and copying borrowed memory in what is sent.
package parts

import (
	"reflect"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
)

const (
	// foreignHops is how many pointers a walk follows through values that are not messages. That
	// reaches the bytes in a codec's own frames, and little else.
	foreignHops = 2
	// maxLevels ends the walk of a value that holds itself. Each level of a message takes a few.
	maxLevels = 5 * protowire.DefaultRecursionLimit
)

// A walker uses Go's reflection to call visit for each part, which is a pointer or a slice. It goes on
// into the part if visit reports true.
type walker struct {
	visit func(part reflect.Value, foreign bool) (enter bool)
	// copies means that visit replaces every part that it enters, so the walker must replace the maps,
	// interfaces and messages on the way too.
	copies bool
	// cutShort means that the walk has passed by a pointer or a map of a foreign value.
	cutShort bool
}

// A position is how far a walk has come.
type position struct {
	levels, hops int
	// foreign means that the value is in no protobuf field, and so may lead anywhere in the program.
	foreign bool
}

// walkRoot walks v, which it offers to visit too. It returns v as the walk has left it.
func (w *walker) walkRoot(v any) any {
	w.walk(reflect.ValueOf(&v).Elem(), position{foreign: true})
	return v
}

// walk takes a value that can be set.
func (w *walker) walk(v reflect.Value, at position) {
	at.levels++
	switch kind := v.Kind(); {
	case isPlain(kind) || at.levels > maxLevels:
	case kind == reflect.Struct:
		w.walkStruct(v, at)
	case kind == reflect.Array:
		w.walkElements(v, at)
	case v.IsNil():
	case kind == reflect.Slice:
		if v.Len() > 0 && w.visit(v, at.foreign) { // an empty one has no memory of its own
			w.walkElements(v, at)
		}
	case kind == reflect.Map:
		w.walkMap(v, at)
	case kind == reflect.Interface:
		if walked := w.walkCopy(v.Elem(), at); w.copies {
			v.Set(walked)
		}
	default:
		if at.foreign && !isMessage(v.Type().Elem()) {
			at.hops++
		}
		w.cutShort = w.cutShort || at.hops > foreignHops
		if at.hops <= foreignHops && w.visit(v, at.foreign) {
			w.walk(v.Elem(), at)
		}
	}
}

// walkCopy walks a value that cannot be set, by way of a copy, which it returns.
func (w *walker) walkCopy(v reflect.Value, at position) reflect.Value {
	copied := reflect.New(v.Type()).Elem()
	copied.Set(v)
	w.walk(copied, at)
	return copied
}

func (w *walker) walkElements(v reflect.Value, at position) {
	for i := 0; i < v.Len() && !isPlain(v.Type().Elem().Kind()); i++ {
		w.walk(v.Index(i), at)
	}
}

func (w *walker) walkMap(v reflect.Value, at position) {
	switch {
	case isPlain(v.Type().Elem().Kind()):
	case at.foreign: // reading a map that the program is writing would end the process
		w.cutShort = true
	case w.copies:
		copied := reflect.MakeMapWithSize(v.Type(), v.Len())
		for key, value := range v.Seq2() {
			copied.SetMapIndex(key, w.walkCopy(value, at))
		}
		v.Set(copied)
	default:
		for _, value := range v.Seq2() {
			w.walkCopy(value, at)
		}
	}
}

func (w *walker) walkStruct(s reflect.Value, at position) {
	l := layoutOf(s.Type())
	if l.hidesParts(s) {
		m := s.Addr().Interface().(proto.Message)
		if w.copies {
			s.Set(reflect.ValueOf(deepCopy(m)).Elem())
			return
		}
		w.walkReflected(m.ProtoReflect(), position{levels: at.levels}) // which also decodes the lazy fields
	}
	for _, f := range l.fields {
		if f.leadsToParts {
			at.foreign = f.foreign
			w.walk(settable(s.Field(f.index)), at)
		}
	}
}

// walkReflected finds the parts that m's struct does not show: those of its extensions, and all those of
// a dynamic message.
func (w *walker) walkReflected(m protoreflect.Message, at position) {
	var walkValue func(value any)
	walkValue = func(value any) {
		switch value := value.(type) {
		case protoreflect.Message:
			w.walkCopy(reflect.ValueOf(value.Interface()), at)
		case protoreflect.List:
			for i := range value.Len() {
				walkValue(value.Get(i).Interface())
			}
		case protoreflect.Map:
			for _, element := range value.Range {
				walkValue(element.Interface())
			}
		default:
			w.walkCopy(reflect.ValueOf(value), at)
		}
	}
	dynamic := reflect.TypeOf(m) == reflect.PointerTo(dynamicType)
	for desc, value := range m.Range {
		if extension, ok := desc.(protoreflect.ExtensionTypeDescriptor); ok {
			walkValue(extension.Type().InterfaceOf(value)) // a list may be a slice that the program has borrowed
		} else if dynamic {
			walkValue(value.Interface())
		}
	}
	if dynamic {
		walkValue(m.GetUnknown())
	}
}

// settable returns an addressable field in a form that can be set, although it is not exported.
func settable(v reflect.Value) reflect.Value {
	if v.CanSet() {
		return v
	}
	return reflect.NewAt(v.Type(), v.Addr().UnsafePointer()).Elem()
}

// isPlain reports whether values of a kind lead to no part, as numbers, bools and strings do.
func isPlain(kind reflect.Kind) bool {
	return kind <= reflect.Complex128 || kind == reflect.String ||
		kind == reflect.Func || kind == reflect.Chan || kind == reflect.UnsafePointer
}
