package table

import (
	"encoding/binary"
	"unsafe"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/runtime/protoiface"
)

// maxDepth is the nesting past which the library takes over, and applies its own limit.
const maxDepth = 1000

// Payloads supplies the bytes fields that do not point into the input.
type Payloads interface {
	// Resolve returns the value of a field whose contents in the input are b, or nil if
	// that is b itself.
	Resolve(b []byte) []byte
}

// Lengths says which bytes fields a Payloads is asked about: those of exactly one length,
// and those from another up.
type Lengths struct{ Exactly, From int }

// A decoder is an Arena's state while it decodes.
type decoder struct {
	strings stringMaker
	entries entryStack
	depth   int
	// libraryCalls is how many more runs of fields may go to the library one by one.
	libraryCalls int
	// mayLack means that a required field may be missing.
	mayLack       bool
	inputIsShared bool

	payloads Payloads
	asks     Lengths
}

// empty is the value of bytes that are present and have no contents.
var empty = []byte{}

// Decode resets m and fills it from data, which is the arena's Input. If it reports false,
// m is in some state in between, and the library must decode the message instead.
func (a *Arena) Decode(data []byte, m proto.Message, payloads Payloads, asks Lengths) bool {
	base := addressOf(m)
	if base == nil {
		return false
	}
	proto.Reset(m)
	a.capacity += a.strings.begin(len(data))
	a.depth, a.mayLack, a.inputIsShared = 0, false, false
	a.libraryCalls = 16 + len(data)/64
	a.payloads, a.asks = payloads, asks

	ok := a.message(a.home.table, base, data, 0)

	a.payloads = nil
	a.strings.end()
	a.measure()
	return ok && (!a.mayLack || proto.CheckInitialized(m) == nil)
}

// message merges b[i:] into the struct at base. Every message of the input is a prefix of
// it, so that one index serves them all.
//
// It is one long function because it is the inner loop, where a call costs as much as a field.
func (a *Arena) message(t *Table, base unsafe.Pointer, b []byte, i int) bool {
	if a.depth >= maxDepth {
		return false
	}
	a.depth++
	if t.hasRequired {
		a.mayLack = true
	}
	for uint(i) < uint(len(b)) {
		// Find the field.
		start, tag := i, uint64(b[i])
		i++
		var f *field
		if tag < shortTags {
			f = t.short[tag]
		} else {
			tag, i = varint(b, start)
			if i < 0 {
				return false
			}
			f = t.find(tag)
		}
		if f == nil {
			i = a.otherFields(t, base, b, start)
			if i < 0 {
				return false
			}
			continue
		}

		// Read its number, or its length.
		var v uint64
		switch {
		case f.kind == fixed64Kind:
			if len(b)-i < 8 {
				return false
			}
			v = binary.LittleEndian.Uint64(b[i:])
			i += 8
		case f.kind == fixed32Kind:
			if len(b)-i < 4 {
				return false
			}
			v = uint64(binary.LittleEndian.Uint32(b[i:]))
			i += 4
		case uint(i) < uint(len(b)) && b[i] < 0x80:
			v = uint64(b[i])
			i++
		default:
			v, i = varint(b, i)
			if i < 0 {
				return false
			}
		}

		// Find where its value goes.
		p := unsafe.Add(base, f.offset)
		switch f.place {
		case inStruct:
		case inWrapper:
			oneof := (*interfaceHeader)(p)
			if oneof.typeWord != f.wrapper {
				oneof.typeWord, oneof.data = f.wrapper, a.takeValues(f.slab, f.size)
			}
			p = oneof.data
		case behindPointer:
			if *(*unsafe.Pointer)(p) == nil {
				*(*unsafe.Pointer)(p) = a.takeValues(f.slab, f.size)
			}
			p = *(*unsafe.Pointer)(p)
		case inListBehindPointer:
			if *(*unsafe.Pointer)(p) == nil {
				*(*unsafe.Pointer)(p) = a.take(f.headerSlab, unsafe.Sizeof(sliceHeader{}))
			}
			p = *(*unsafe.Pointer)(p)
			fallthrough
		case inList:
			list := (*sliceHeader)(p)
			if list.len == list.cap {
				a.grow(f, list, countRun(b, start, list.len))
			}
			p = unsafe.Add(list.data, uintptr(list.len)*f.size)
			list.len++
		}
		if f.presenceBit != 0 {
			*(*uint32)(unsafe.Add(base, f.presenceOffset)) |= f.presenceBit
		}

		// Store it.
		if f.kind.isNumber() {
			storeNumber(f.kind, p, v)
			continue
		}
		if v > uint64(len(b)-i) {
			return false
		}
		end := i + int(v)
		switch f.kind {
		case messageKind:
			inner := *(*unsafe.Pointer)(p)
			if inner == nil {
				inner = a.take(f.message.slab, f.message.size)
				*(*unsafe.Pointer)(p) = inner
			}
			if !a.message(f.message, inner, b[:end], i) {
				return false
			}
		case stringKind, utf8Kind:
			text, valid := "", true
			if v > 0 {
				text, valid = a.strings.text(b[i:end])
			}
			if !valid && f.kind == utf8Kind {
				return false
			}
			*(*string)(p) = text
		case bytesKind:
			*(*[]byte)(p) = a.bytes(f, b[i:end:end])
		case packedKind:
			if !a.packed(f, (*sliceHeader)(p), b[i:end]) {
				return false
			}
		default:
			if *(*unsafe.Pointer)(p) == nil {
				f.maps.make(p)
			}
			if !a.mapEntry(f, p, b[:end], i) {
				return false
			}
		}
		i = end
	}
	a.depth--
	return true
}

// varint returns the varint at b[i:] and the index after it, which is negative if it is invalid.
func varint(b []byte, i int) (v uint64, next int) {
	if i+1 < len(b) && b[i] >= 0x80 && b[i+1] < 0x80 {
		return uint64(b[i]&0x7f) | uint64(b[i+1])<<7, i + 2
	}
	v, n := protowire.ConsumeVarint(b[i:])
	if n < 0 {
		return 0, -1
	}
	return v, i + n
}

func storeNumber(k kind, p unsafe.Pointer, v uint64) {
	switch k {
	case int64Kind, fixed64Kind:
		*(*uint64)(p) = v
	case boolKind:
		*(*bool)(p) = v != 0
	case sint32Kind:
		*(*uint32)(p) = uint32(v)>>1 ^ -(uint32(v) & 1)
	case sint64Kind:
		*(*uint64)(p) = v>>1 ^ -(v & 1)
	default:
		*(*uint32)(p) = uint32(v)
	}
}

// bytes returns the value of a bytes field whose contents are b.
func (a *Arena) bytes(f *field, b []byte) []byte {
	switch {
	case len(b) == 0 && f.explicit:
		return empty
	case len(b) == 0:
		return nil
	case len(b) == a.asks.Exactly || len(b) >= a.asks.From:
		if payload := a.payloads.Resolve(b); payload != nil {
			return payload
		}
	}
	a.inputIsShared = true
	return b
}

// mapEntry adds the entry in b[i:] to the map at p.
func (a *Arena) mapEntry(f *field, p unsafe.Pointer, b []byte, i int) bool {
	e := a.entries.push()
	ok := a.message(f.message, unsafe.Pointer(e), b, i)
	if value := &f.message.fields[1]; value.kind == messageKind && e.valueMessage == nil {
		e.valueMessage = a.take(value.message.slab, value.message.size)
		a.mayLack = a.mayLack || value.message.hasRequired
	}
	ok = ok && f.maps.put(p, e)
	a.entries.pop()
	return ok
}

// otherFields deals with the run of fields at b[i:] that t has no entry for. It returns the
// index after them, which is negative if the library must decode the whole input.
func (a *Arena) otherFields(t *Table, base unsafe.Pointer, b []byte, i int) (next int) {
	start := i
	for i < len(b) {
		tag, valueAt := varint(b, i)
		if valueAt < 0 || tag>>3 < uint64(protowire.MinValidNumber) || tag>>3 > uint64(protowire.MaxValidNumber) {
			return -1
		}
		if t.find(tag) != nil {
			break
		}
		size := protowire.ConsumeFieldValue(protowire.Number(tag>>3), protowire.Type(tag&7), b[valueAt:])
		if size < 0 {
			return -1
		}
		i = valueAt + size
		if !t.needsLibrary && t.goType != nil { // a map's entry drops them
			unknown := (*[]byte)(unsafe.Add(base, t.unknownOffset))
			*unknown = append(protowire.AppendVarint(*unknown, tag), b[valueAt:i]...)
		}
	}
	if !t.needsLibrary {
		return i
	}
	a.libraryCalls--
	options := proto.UnmarshalOptions{Merge: true, AllowPartial: true}
	options.RecursionLimit = protowire.DefaultRecursionLimit - a.depth + 1
	result, err := options.UnmarshalState(protoiface.UnmarshalInput{Buf: b[start:i], Message: t.messageAt(base).ProtoReflect()})
	if err != nil || a.libraryCalls < 0 {
		return -1
	}
	a.mayLack = a.mayLack || result.Flags&protoiface.UnmarshalInitialized == 0
	return i
}
