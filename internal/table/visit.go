package table

import (
	"unsafe"

	"google.golang.org/protobuf/proto"
)

// A PartKind says what some memory of a message holds.
type PartKind uint8

const (
	// BytesPart is the contents of a bytes field.
	BytesPart PartKind = iota
	// StructPart is a sub-message, a list, a oneof's wrapper or an optional value.
	StructPart
	// UnknownPart is a message's unknown fields.
	UnknownPart
)

// A Visitor is shown the address and the size of a part. It reports whether to go on.
type Visitor func(addr uintptr, size int, kind PartKind) (more bool)

// EachPart shows visit the memory that m points to, apart from its strings and maps. M is of type t,
// and is only read. EachPart reports false if it has stopped early: visit has said so, or m has
// something that only the library can read.
func (t *Type) EachPart(m proto.Message, visit Visitor) (complete bool) {
	return t.table != nil && visit.message(t.table, addressOf(m), 0)
}

func (visit Visitor) message(t *Table, base unsafe.Pointer, depth int) bool {
	if base == nil {
		return true
	}
	if t.unsupported || depth >= maxDepth || t.hasExtensions(base) {
		return false
	}
	unknown := (*sliceHeader)(unsafe.Add(base, t.unknownOffset))
	if unknown.len > 0 && !visit(uintptr(unknown.data), unknown.len, UnknownPart) {
		return false
	}
	for i := range t.steps {
		s := &t.steps[i]
		if s.isUnset(base) {
			continue
		}
		p := unsafe.Add(base, s.offset)
		if s.action == writeOneof {
			s, p = s.member(*(*interfaceHeader)(p))
			if p == nil || !visit(uintptr(p), int(s.field.size), StructPart) {
				return false
			}
		}
		isPlain := s.action == writeString || s.action == writeInt32 || s.action == writeInt64 || s.action == writeFixed64
		if !isPlain && !visit.field(s.field, p, depth) {
			return false
		}
	}
	return true
}

func (visit Visitor) field(f *field, p unsafe.Pointer, depth int) bool {
	if f.place == behindPointer || f.place == inListBehindPointer {
		p = *(*unsafe.Pointer)(p)
		if p == nil || !visit(uintptr(p), int(f.size), StructPart) {
			return false
		}
	}
	if !f.isList() {
		return visit.value(f, p, depth)
	}
	list := *(*sliceHeader)(p)
	if list.len > 0 && !visit(uintptr(list.data), list.len*int(f.size), StructPart) {
		return false
	}
	for i := 0; i < list.len && f.kind >= bytesKind && f.kind != packedKind; i++ {
		if !visit.value(f, unsafe.Add(list.data, uintptr(i)*f.size), depth) {
			return false
		}
	}
	return true
}

func (visit Visitor) value(f *field, p unsafe.Pointer, depth int) bool {
	switch f.kind {
	case bytesKind:
		b := (*sliceHeader)(p)
		return b.len == 0 || visit(uintptr(b.data), b.len, BytesPart)
	case messageKind, groupKind:
		inner := *(*unsafe.Pointer)(p)
		return inner == nil || visit(uintptr(inner), int(f.message.size), StructPart) && visit.message(f.message, inner, depth+1)
	case mapKind:
		return visit.mapValues(f, p, depth)
	default:
		return true
	}
}

func (visit Visitor) mapValues(f *field, p unsafe.Pointer, depth int) bool {
	value := &f.message.fields[1]
	if value.kind < bytesKind {
		return true
	}
	e := new(entry)
	return f.maps.each(p, e, func() bool {
		return visit.value(value, unsafe.Add(unsafe.Pointer(e), value.offset), depth+1)
	})
}
