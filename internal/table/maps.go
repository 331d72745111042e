package table

import (
	"math"
	"reflect"
	"unsafe"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// Maps are ordinary Go maps, since their memory cannot come from slabs. A map's entry is
// decoded and encoded as a message whose struct is an entry.

// An entry has room for the key and the value of any map.
type entry struct {
	keyNumber, valueNumber uint64
	keyString, valueString string
	valueBytes             []byte
	valueMessage           unsafe.Pointer
	// rank orders the keys that are numbers. Only eachEntry sets it.
	rank uint64
}

// valueOffsets says where an entry has a value of each kind that is not a number.
var valueOffsets = map[kind]uintptr{
	stringKind: unsafe.Offsetof(entry{}.valueString), utf8Kind: unsafe.Offsetof(entry{}.valueString),
	bytesKind: unsafe.Offsetof(entry{}.valueBytes), messageKind: unsafe.Offsetof(entry{}.valueMessage),
}

// describeMap returns the Type of a map's entries.
//
// Reflection takes twice as long as the compiler's code. So a map that has strings for keys, and
// values with pointers, is handled as a map of their layout, which is all that the runtime goes by.
// That is returned too, and is otherLayout for any other map.
func describeMap(fd protoreflect.FieldDescriptor, goType reflect.Type) (_ *Type, values layout) {
	key, value := describeValue(fd.MapKey(), goType.Key()), describeValue(fd.MapValue(), goType.Elem())
	check(value.kind != groupKind)
	check(fd.MapValue().Enum() == nil || fd.MapValue().Enum().Values().Get(0).Number() == 0)
	key.offset, value.offset, values = unsafe.Offsetof(entry{}.keyString), valueOffsets[value.kind], layoutOf(goType.Elem())
	if key.kind.isNumber() {
		key.offset, values = unsafe.Offsetof(entry{}.keyNumber), otherLayout
	}
	if value.kind.isNumber() {
		value.offset, values = unsafe.Offsetof(entry{}.valueNumber), otherLayout
	}
	return &Type{fields: []field{key, value}, inner: []*Type{value.message}}, values
}

// makeMap creates the map f, which is at p, with room for so many entries.
func (f *field) makeMap(p unsafe.Pointer, room int) {
	switch f.mapValues {
	case likeString:
		*(*map[string]string)(p) = make(map[string]string, room)
	case onePointer:
		*(*map[string]unsafe.Pointer)(p) = make(map[string]unsafe.Pointer, room)
	default:
		reflect.NewAt(f.stored, p).Elem().Set(reflect.MakeMapWithSize(f.stored, room))
	}
}

// putEntry adds e to the map at p, and reports false if the library must.
func (f *field) putEntry(p unsafe.Pointer, e *entry) bool {
	switch f.mapValues {
	case likeString:
		(*(*map[string]string)(p))[e.keyString] = e.valueString
	case likeSlice:
		(*(*map[string][]byte)(p))[e.keyString] = e.valueBytes
	case onePointer:
		(*(*map[string]unsafe.Pointer)(p))[e.keyString] = e.valueMessage
	default:
		key, value := f.reflectEntry(e)
		reflect.NewAt(f.stored, p).Elem().SetMapIndex(key, value)
		return !isOddFloat(value)
	}
	return true
}

// eachEntry puts each entry of the map at p in e, and calls visit. It reports false if visit does, or
// if the library must read the map.
func (f *field) eachEntry(p unsafe.Pointer, e *entry, visit func() bool) bool {
	switch f.mapValues {
	case likeString:
		return eachStringKeyed(p, e, &e.valueString, visit)
	case likeSlice:
		return eachStringKeyed(p, e, &e.valueBytes, visit)
	case onePointer:
		return eachStringKeyed(p, e, &e.valueMessage, visit)
	}
	key, value := f.reflectEntry(e)
	var iter reflect.MapIter
	for iter.Reset(reflect.NewAt(f.stored, p).Elem()); iter.Next(); {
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

func eachStringKeyed[V any](p unsafe.Pointer, e *entry, value *V, visit func() bool) bool {
	for e.keyString, *value = range *(*map[string]V)(p) {
		if !visit() {
			return false
		}
	}
	return true
}

func (f *field) reflectEntry(e *entry) (key, value reflect.Value) {
	key = reflect.NewAt(f.stored.Key(), e.at(&f.message.fields[0])).Elem()
	return key, reflect.NewAt(f.stored.Elem(), e.at(&f.message.fields[1])).Elem()
}

// at returns where e has f, which is its key or its value.
func (e *entry) at(f *field) unsafe.Pointer { return unsafe.Add(unsafe.Pointer(e), f.offset) }

// isOddFloat reports whether the library would change value. It passes the floats of a map
// through a float64, which alters some NaNs.
func isOddFloat(value reflect.Value) bool {
	return value.Kind() == reflect.Float32 && math.IsNaN(value.Float())
}
