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
	// StructPart is a sub-message.
	StructPart
	// HolderPart is a list, a oneof's wrapper or an optional value.
	HolderPart
	// UnknownPart is a message's unknown fields.
	UnknownPart
)

// A Part is some memory that a message points to.
type Part struct {
	Memory []byte // only that of a BytesPart may be read
	Kind   PartKind
	Field  uintptr // the same for all the parts of one field of one type
	// InGroup means that the part is a group, or inside one. The library decodes those, so no scope lends them.
	InGroup bool
}

// EachPart shows visit the parts of m, apart from its strings and maps, until visit reports false. M is
// of type t, and is only read. EachPart reports false if it has stopped early, or has passed by
// something that only the library can read.
func (t *Type) EachPart(m proto.Message, visit func(Part) (more bool)) (complete bool) {
	v := visitor{visit: visit}
	return v.message(t, addressOf(m), 0) && !v.skipped
}

// A visitor's methods report whether to go on.
type visitor struct {
	visit   func(Part) bool
	skipped bool
	groups  int // how many the walk is inside
}

func (v *visitor) part(f *field, start unsafe.Pointer, size uintptr, kind PartKind) bool {
	if size == 0 || start == nil {
		return size == 0
	}
	inGroup := v.groups > 0 || f != nil && f.kind == groupKind
	return v.visit(Part{unsafe.Slice((*byte)(start), size), kind, uintptr(unsafe.Pointer(f)), inGroup})
}

func (v *visitor) message(t *Type, base unsafe.Pointer, depth int) bool {
	if base == nil || t.unsupported || depth >= maxDepth {
		v.skipped = v.skipped || base != nil
		return true
	}
	v.skipped = v.skipped || t.hasExtensions(base)
	unknown := (*sliceHeader)(unsafe.Add(base, t.unknownOffset))
	more := v.part(nil, unknown.data, uintptr(unknown.len), UnknownPart)
	for i := 0; i < len(t.fields) && more; i++ {
		// Plain numbers and strings are the commonest fields, and have no parts.
		if f := &t.fields[i]; !f.isUnset(base) && (f.place != inStruct || f.kind >= bytesKind) {
			more = v.field(f, unsafe.Add(base, f.offset), depth)
		}
	}
	return more
}

func (v *visitor) field(f *field, p unsafe.Pointer, depth int) bool {
	switch {
	case f.kind == oneofKind:
		f, p = f.member(*(*interfaceHeader)(p))
		return p != nil && v.part(f, p, f.size, HolderPart) && v.value(f, p, depth)
	case f.place == behindPointer || f.place == inListBehindPointer:
		p = *(*unsafe.Pointer)(p)
		if !v.part(f, p, f.size, HolderPart) {
			return false
		}
	}
	if !f.isList() {
		return v.value(f, p, depth)
	}
	list := *(*sliceHeader)(p)
	more := v.part(f, list.data, uintptr(list.len)*f.size, HolderPart)
	for i := 0; i < list.len && more && f.kind >= bytesKind && f.kind != packedKind; i++ {
		more = v.value(f, unsafe.Add(list.data, uintptr(i)*f.size), depth)
	}
	return more
}

func (v *visitor) value(f *field, p unsafe.Pointer, depth int) bool {
	switch {
	case f.kind == bytesKind:
		return v.part(f, (*sliceHeader)(p).data, uintptr((*sliceHeader)(p).len), BytesPart)
	case f.kind == groupKind:
		v.groups++
		defer func() { v.groups-- }()
		fallthrough
	case f.kind == messageKind:
		inner := *(*unsafe.Pointer)(p)
		return inner == nil || v.part(f, inner, f.message.size, StructPart) && v.message(f.message, inner, depth+1)
	case f.kind == mapKind && f.message.fields[1].kind >= bytesKind:
		e, value := new(entry), &f.message.fields[1]
		return f.eachEntry(p, e, func() bool { return v.value(value, e.at(value), depth+1) })
	}
	return true
}
