package table

import (
	"math"
	"reflect"
	"unsafe"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/anypb"
	"google.golang.org/protobuf/types/known/structpb"
)

// Maps are ordinary Go maps, since their memory cannot come from slabs. A map's entry is
// decoded and encoded as a message whose struct is an entry.

// An entry has room for the key and the value of any map.
type entry struct {
	keyNumber, valueNumber uint64
	keyString, valueString string
	valueBytes             []byte
	valueMessage           unsafe.Pointer
	// rank orders the keys that are numbers. Only each sets it.
	rank uint64
}

// A mapAccess reaches the maps of one Go type. Each method is given the address of a map.
type mapAccess interface {
	// make creates the map, with room for so many entries.
	make(p unsafe.Pointer, room int)
	// put adds e, and reports false if the library must.
	put(p unsafe.Pointer, e *entry) bool
	// each puts each entry in e, and calls visit. It reports false if visit does, or if the library
	// must read the map.
	each(p unsafe.Pointer, e *entry, visit func() bool) bool
}

// describeMap returns the Table of a map's entries, and the way to reach the map.
func describeMap(fd protoreflect.FieldDescriptor, goType reflect.Type) (*Table, mapAccess) {
	key, value := describeValue(fd.MapKey(), goType.Key()), describeValue(fd.MapValue(), goType.Elem())
	var e entry
	key.offset = unsafe.Offsetof(e.keyString)
	if key.kind.isNumber() {
		key.offset = unsafe.Offsetof(e.keyNumber)
	}
	switch {
	case value.kind.isNumber():
		value.offset = unsafe.Offsetof(e.valueNumber)
	case value.kind == bytesKind:
		value.offset = unsafe.Offsetof(e.valueBytes)
	case value.kind == messageKind:
		value.offset = unsafe.Offsetof(e.valueMessage)
	default:
		check(value.kind != groupKind)
		value.offset = unsafe.Offsetof(e.valueString)
	}
	check(value.kind != int32Kind || fd.MapValue().Enum() == nil || fd.MapValue().Enum().Values().Get(0).Number() == 0)
	entries := &Table{fields: []field{key, value}}

	// Reflection takes twice as long, so the commonest types have code of their own.
	switch goType {
	case reflect.TypeFor[map[string]string]():
		return entries, stringKeyed[string]{value.offset}
	case reflect.TypeFor[map[string][]byte]():
		return entries, stringKeyed[[]byte]{value.offset}
	case reflect.TypeFor[map[string]*structpb.Value]():
		return entries, stringKeyed[*structpb.Value]{value.offset}
	case reflect.TypeFor[map[string]*structpb.Struct]():
		return entries, stringKeyed[*structpb.Struct]{value.offset}
	case reflect.TypeFor[map[string]*anypb.Any]():
		return entries, stringKeyed[*anypb.Any]{value.offset}
	}
	return entries, &anyMap{goType, key.offset, value.offset}
}

// A stringKeyed is the mapAccess of a map[string]V.
type stringKeyed[V any] struct{ valueOffset uintptr }

func (m stringKeyed[V]) value(e *entry) *V { return (*V)(unsafe.Add(unsafe.Pointer(e), m.valueOffset)) }

func (stringKeyed[V]) make(p unsafe.Pointer, room int) {
	*(*map[string]V)(p) = make(map[string]V, room)
}

func (m stringKeyed[V]) put(p unsafe.Pointer, e *entry) bool {
	(*(*map[string]V)(p))[e.keyString] = *m.value(e)
	return true
}

func (m stringKeyed[V]) each(p unsafe.Pointer, e *entry, visit func() bool) bool {
	for key, value := range *(*map[string]V)(p) {
		e.keyString, *m.value(e) = key, value
		if !visit() {
			return false
		}
	}
	return true
}

// An anyMap is the mapAccess of any map, by reflection.
type anyMap struct {
	goType                 reflect.Type
	keyOffset, valueOffset uintptr
}

func (m *anyMap) parts(e *entry) (key, value reflect.Value) {
	key = reflect.NewAt(m.goType.Key(), unsafe.Add(unsafe.Pointer(e), m.keyOffset)).Elem()
	value = reflect.NewAt(m.goType.Elem(), unsafe.Add(unsafe.Pointer(e), m.valueOffset)).Elem()
	return key, value
}

// isOddFloat reports whether the library would change value. It passes the floats of a map
// through a float64, which alters some NaNs.
func isOddFloat(value reflect.Value) bool {
	return value.Kind() == reflect.Float32 && math.IsNaN(value.Float())
}

func (m *anyMap) make(p unsafe.Pointer, room int) {
	reflect.NewAt(m.goType, p).Elem().Set(reflect.MakeMapWithSize(m.goType, room))
}

func (m *anyMap) put(p unsafe.Pointer, e *entry) bool {
	key, value := m.parts(e)
	reflect.NewAt(m.goType, p).Elem().SetMapIndex(key, value)
	return !isOddFloat(value)
}

func (m *anyMap) each(p unsafe.Pointer, e *entry, visit func() bool) bool {
	key, value := m.parts(e)
	var iter reflect.MapIter
	for iter.Reset(reflect.NewAt(m.goType, p).Elem()); iter.Next(); {
		key.SetIterKey(&iter)
		value.SetIterValue(&iter)
		switch {
		case key.CanInt():
			e.rank = uint64(key.Int()) ^ 1<<63
		case key.CanUint():
			e.rank = key.Uint()
		case key.Kind() == reflect.Bool:
			e.rank = protowire.EncodeBool(key.Bool())
		}
		if isOddFloat(value) || !visit() {
			return false
		}
	}
	return true
}
