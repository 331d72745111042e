package parts

import (
	"reflect"
	"sync"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/dynamicpb"

	"github.com/rebuf/rebuf/internal/table"
)

// A layout is what walking and copying need to know of a struct.
type layout struct {
	fields []field // all but those that the library writes while it reads a message
	// hidden means that protoreflect must read the struct first: it is dynamic, or has lazy fields.
	hidden     bool
	extensions int // the index of the map of extensions, or 0
	// withOriginal returns the struct that ShallowCopy allocates.
	withOriginal func() reflect.Type
}

type field struct {
	index int
	// foreign means that it is no protobuf field.
	foreign, leadsToParts bool
}

var (
	layouts     sync.Map // from reflect.Type to *layout
	dynamicType = reflect.TypeFor[dynamicpb.Message]()
)

func isMessage(t reflect.Type) bool { return t == dynamicType || table.IsGeneratedStruct(t) }

func layoutOf(t reflect.Type) *layout {
	if known, found := layouts.Load(t); found {
		return known.(*layout)
	}
	generated := table.IsGeneratedStruct(t)
	// A type that is defined on a generated one may have no methods.
	reflects := generated && reflect.PointerTo(t).Implements(reflect.TypeFor[proto.Message]())
	l := &layout{hidden: t == dynamicType}
	l.withOriginal = sync.OnceValue(func() reflect.Type {
		return reflect.StructOf([]reflect.StructField{{Name: "Copy", Type: t}, {Name: "Original", Type: reflect.PointerTo(t)}})
	})
	for i := range t.NumField() {
		f := t.Field(i)
		foreign := f.Tag.Get("protobuf")+f.Tag.Get("protobuf_oneof") == ""
		switch {
		case generated && (i == 0 || f.Name == "sizeCache" || f.Name == "XXX_raceDetectHookData"):
			continue
		case reflects && f.Name == "XXX_lazyUnmarshalInfo":
			l.hidden = true
		case reflects && f.Name == "extensionFields":
			l.extensions = i
		}
		isState := isMessage(t) && foreign && f.Name != "unknownFields"
		l.fields = append(l.fields, field{i, foreign, !isState && !isPlain(f.Type.Kind())})
	}
	layouts.Store(t, l)
	return l
}

// hidesParts reports whether only protoreflect can find some parts of the struct s.
func (l *layout) hidesParts(s reflect.Value) bool {
	return l.hidden || l.extensions != 0 && s.Field(l.extensions).Len() > 0
}

// copyFields makes the struct dst, which is zero, a shallow copy of src.
func (l *layout) copyFields(dst, src reflect.Value) {
	if l.hidden {
		for range src.Addr().Interface().(proto.Message).ProtoReflect().Range {
			// Reading decodes the lazy fields, which another goroutine could otherwise be doing meanwhile.
		}
	}
	for _, f := range l.fields {
		// Unexported fields are slow to set. Reflection takes a float of -0 for zero, but protobuf sends it.
		if value := src.Field(f.index); value.CanSet() || value.CanFloat() || !value.IsZero() {
			settable(dst.Field(f.index)).Set(settable(value))
		}
	}
}
