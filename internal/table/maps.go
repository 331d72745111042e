package table

import (
	"math"
	"reflect"
	"unsafe"

	"google.golang.org/protobuf/reflect/protoreflect"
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
}

// A mapAccess reaches the maps of one Go type. Each method is given the address of a map.
type mapAccess interface {
	// make creates the map. It gets no size, or repeating one key would buy a huge empty map.
	make(at unsafe.Pointer)
	// put adds e, and reports false if the library must.
	put(at unsafe.Pointer, e *entry) bool
	// encode passes each entry, by way of e, to the Encoder's entry method.
	encode(at unsafe.Pointer, enc *Encoder, f *field, e *entry) bool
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
	}
	return entries, &anyMap{goType, key.offset, value.offset}
}

// A stringKeyed is the mapAccess of a map[string]V.
type stringKeyed[V any] struct{ valueOffset uintptr }

func (m stringKeyed[V]) value(e *entry) *V { return (*V)(unsafe.Add(unsafe.Pointer(e), m.valueOffset)) }

func (stringKeyed[V]) make(at unsafe.Pointer) { *(*map[string]V)(at) = make(map[string]V) }

func (m stringKeyed[V]) put(at unsafe.Pointer, e *entry) bool {
	(*(*map[string]V)(at))[e.keyString] = *m.value(e)
	return true
}

func (m stringKeyed[V]) encode(at unsafe.Pointer, enc *Encoder, f *field, e *entry) bool {
	for key, value := range *(*map[string]V)(at) {
		e.keyString, *m.value(e) = key, value
		if !enc.entry(f, e) {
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

func (m *anyMap) make(at unsafe.Pointer) {
	reflect.NewAt(m.goType, at).Elem().Set(reflect.MakeMap(m.goType))
}

func (m *anyMap) put(at unsafe.Pointer, e *entry) bool {
	key, value := m.parts(e)
	reflect.NewAt(m.goType, at).Elem().SetMapIndex(key, value)
	return !isOddFloat(value)
}

func (m *anyMap) encode(at unsafe.Pointer, enc *Encoder, f *field, e *entry) bool {
	key, value := m.parts(e)
	var iter reflect.MapIter
	for iter.Reset(reflect.NewAt(m.goType, at).Elem()); iter.Next(); {
		key.SetIterKey(&iter)
		value.SetIterValue(&iter)
		if isOddFloat(value) || !enc.entry(f, e) {
			return false
		}
	}
	return true
}

// An entryStack has an entry for each map that is being worked on, one inside another.
type entryStack struct {
	entries []*entry
	depth   int
}

// push returns an empty entry.
func (s *entryStack) push() *entry {
	if s.depth == len(s.entries) {
		s.entries = append(s.entries, new(entry))
	}
	s.depth++
	return s.entries[s.depth-1]
}

func (s *entryStack) pop() {
	s.depth--
	*s.entries[s.depth] = entry{}
}
