// Package parts goes through the memory that a message points to, by Go's reflection. That is too
// slow for every message, and serves the work that few need: watching a sample, and finding and
// copying borrowed memory in what is sent.
package parts

import (
	"reflect"
	"strings"
	"sync"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/dynamicpb"

	"github.com/rebuf/rebuf/internal/table"
)

// A field says where a walk has found a part. A part is the pointer, slice or oneof that leads to
// some memory.
type field struct {
	owner reflect.Type
	// depth tells a list from its elements.
	index, depth int
	// lent means that a message scope would lend what is there. It does not lend unknown fields,
	// extensions or groups.
	lent bool
	// foreign means that the field is no protobuf field, and so may lead anywhere in the program.
	foreign bool
}

const (
	// foreignHops is how many pointers a walk follows through values that are not messages. That
	// reaches the bytes in a codec's own frames, and little else.
	foreignHops = 2
	// maxLevels ends the walk of a value that holds itself. Each level of a message takes a few.
	maxLevels = 5 * protowire.DefaultRecursionLimit
)

// A walker calls visit for each part, and goes on into the part if that reports true. Visit may
// replace a part that can be set.
type walker struct {
	visit func(part reflect.Value, at field) (enter bool)
	// copies means that visit replaces every part that it enters, so the walker must replace the maps
	// and interfaces on the way too.
	copies  bool
	stopped bool // set by visit, to end the walk
	// cutShort means that the walk has passed by a pointer or a map of a foreign value.
	cutShort bool
	levels   int
}

// walkRoot walks v, which it offers to visit too. It returns v as the walk has left it.
func (w *walker) walkRoot(v any) any {
	root := reflect.ValueOf(&v).Elem()
	w.walk(root, field{lent: true, foreign: true}, foreignHops)
	return v
}

func (w *walker) walk(v reflect.Value, at field, hops int) {
	if w.stopped || w.levels == maxLevels {
		return
	}
	w.levels++
	inner := at
	inner.depth++
	switch kind := v.Kind(); {
	case kind == reflect.Struct:
		w.walkStruct(v, at, hops)
	case kind == reflect.Array:
		w.walkElements(v, inner, hops)
	case isPlain(kind) || v.IsZero():
	case kind == reflect.Slice:
		if v.Len() > 0 && w.visit(v, at) { // an empty one has no memory of its own
			w.walkElements(v, inner, hops)
		}
	case kind == reflect.Map:
		w.walkMap(v, inner, hops)
	case targetOf(v).Kind() == reflect.Pointer:
		w.walkPointer(v, at, hops)
	case kind == reflect.Interface:
		value := addressable(v.Elem())
		w.walk(value, at, hops)
		if w.copies {
			v.Set(value)
		}
	}
	w.levels--
}

func (w *walker) walkPointer(v reflect.Value, at field, hops int) {
	if targetOf(v).IsNil() {
		return
	}
	if at.foreign && !isMessage(targetOf(v).Type().Elem()) {
		hops--
	}
	if hops < 0 {
		w.cutShort = true
		return
	}
	if w.visit(v, at) {
		at.depth++
		w.walk(targetOf(v).Elem(), at, hops)
	}
}

func (w *walker) walkElements(v reflect.Value, at field, hops int) {
	if isPlain(v.Type().Elem().Kind()) {
		return
	}
	for i := 0; i < v.Len() && !w.stopped; i++ {
		w.walk(v.Index(i), at, hops)
	}
}

func (w *walker) walkMap(v reflect.Value, at field, hops int) {
	if isPlain(v.Type().Elem().Kind()) {
		return
	}
	if at.foreign { // reading a map that the program is writing would end the process
		w.cutShort = true
		return
	}
	entries := v.MapRange()
	if w.copies {
		entries = addressable(v).MapRange()
		v.Set(reflect.MakeMapWithSize(v.Type(), v.Len()))
	}
	for !w.stopped && entries.Next() {
		if !w.copies {
			w.walk(entries.Value(), at, hops)
			continue
		}
		value := addressable(entries.Value())
		w.walk(value, at, hops)
		v.SetMapIndex(entries.Key(), value)
	}
}

func (w *walker) walkStruct(s reflect.Value, at field, hops int) {
	if !s.CanAddr() {
		s = addressable(s)
	}
	l := layoutOf(s.Type())
	if l.needsProtoreflect(s) {
		m := s.Addr().Interface().(proto.Message)
		if w.copies { // no pointer led here, or visit would have made this copy
			s.Set(reflect.ValueOf(deepCopy(m)).Elem())
			return
		}
		w.walkReflected(m.ProtoReflect()) // which also decodes the lazy fields, for the loop below
	}
	for _, f := range l.leading {
		if value := s.Field(f.index); value.Kind() == reflect.Struct || !value.IsZero() {
			f.lent = f.lent && at.lent
			w.walk(settable(value), f, hops)
		}
	}
}

// walkReflected finds the parts that m's struct does not show: those of its extensions, and all those of
// a dynamic message. They cannot be set.
func (w *walker) walkReflected(m protoreflect.Message) {
	_, dynamic := m.(*dynamicpb.Message)
	var walkValue func(protoreflect.Value) bool
	walkValue = func(value protoreflect.Value) bool {
		switch value := value.Interface().(type) {
		case []byte:
			w.walk(reflect.ValueOf(value), field{}, 0)
		case protoreflect.Message:
			w.walk(reflect.ValueOf(value.Interface()), field{}, 0)
		case protoreflect.List:
			for i := range value.Len() {
				walkValue(value.Get(i))
			}
		case protoreflect.Map:
			value.Range(func(_ protoreflect.MapKey, element protoreflect.Value) bool { return walkValue(element) })
		}
		return !w.stopped
	}
	m.Range(func(desc protoreflect.FieldDescriptor, value protoreflect.Value) bool {
		extension, isExtension := desc.(protoreflect.ExtensionTypeDescriptor)
		if isExtension && desc.IsList() {
			// Unless the extension is dynamic, the list is a slice that the program may have borrowed.
			if list := reflect.ValueOf(extension.Type().InterfaceOf(value)); list.Kind() == reflect.Slice {
				w.walk(list, field{}, 0)
				return !w.stopped
			}
		}
		return !dynamic && !isExtension || walkValue(value)
	})
	if dynamic {
		walkValue(protoreflect.ValueOfBytes(m.GetUnknown()))
	}
}

// A layout is what walking and copying need to know of a struct.
type layout struct {
	leading []field // the fields that can lead to parts
	copied  []int   // all the fields but the library's own state
	// hidden means that protoreflect must read the struct first: it is dynamic, or has lazy fields.
	hidden     bool
	extensions int // the index of the map of extensions, or 0
	// withOriginal returns the struct that ShallowCopy allocates.
	withOriginal func() reflect.Type
}

var (
	layouts     sync.Map // from reflect.Type to *layout
	dynamicType = reflect.TypeFor[dynamicpb.Message]()
)

func isMessage(t reflect.Type) bool { return t == dynamicType || table.IsGeneratedStruct(t) }

func layoutOf(t reflect.Type) *layout {
	known, found := layouts.Load(t)
	if !found {
		known, _ = layouts.LoadOrStore(t, newLayout(t))
	}
	return known.(*layout)
}

func newLayout(t reflect.Type) *layout {
	generated := table.IsGeneratedStruct(t)
	// A type that is defined on a generated one may have no methods.
	reflects := reflect.PointerTo(t).Implements(reflect.TypeFor[proto.Message]())
	l := &layout{hidden: t == dynamicType}
	l.withOriginal = sync.OnceValue(func() reflect.Type {
		return reflect.StructOf([]reflect.StructField{{Name: "Copy", Type: t}, {Name: "Original", Type: reflect.PointerTo(t)}})
	})
	for i := range t.NumField() {
		f := t.Field(i)
		encoding := f.Tag.Get("protobuf") + f.Tag.Get("protobuf_oneof")
		switch {
		case !generated || encoding != "" || f.Name == "unknownFields":
			if !isPlain(f.Type.Kind()) && t != dynamicType {
				lent := encoding != "" && !strings.HasPrefix(encoding, "group,")
				l.leading = append(l.leading, field{owner: t, index: i, lent: lent, foreign: encoding == ""})
			}
		case i == 0 || f.Name == "sizeCache": // which the library writes while it reads a message
			continue
		case f.Name == "XXX_lazyUnmarshalInfo":
			l.hidden = reflects
		case f.Name == "extensionFields" && reflects:
			l.extensions = i
		}
		l.copied = append(l.copied, i)
	}
	return l
}

func (l *layout) needsProtoreflect(s reflect.Value) bool {
	return l.hidden || l.extensions != 0 && s.Field(l.extensions).Len() > 0
}

// settable returns an addressable field in a form that can be set, although it is not exported.
func settable(v reflect.Value) reflect.Value {
	if v.CanSet() {
		return v
	}
	return reflect.NewAt(v.Type(), v.Addr().UnsafePointer()).Elem()
}

// addressable returns a copy of v that can be set.
func addressable(v reflect.Value) reflect.Value {
	copied := reflect.New(v.Type()).Elem()
	copied.Set(v)
	return copied
}

// targetOf returns what an interface holds, and any other part as it is.
func targetOf(part reflect.Value) reflect.Value {
	if part.Kind() == reflect.Interface {
		return part.Elem()
	}
	return part
}

// isPlain reports whether values of a kind lead to no part, as numbers, bools and strings do.
func isPlain(kind reflect.Kind) bool {
	return kind <= reflect.Complex128 || kind == reflect.String ||
		kind == reflect.Func || kind == reflect.Chan || kind == reflect.UnsafePointer
}
