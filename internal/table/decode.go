package table

import (
	"encoding/binary"
	"unsafe"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/runtime/protoiface"
)

// maxDepth is the nesting past which the library takes over, and applies its own limit.
const maxDepth = protowire.DefaultRecursionLimit - 10

// giveUp is returned in place of an index when the library must decode the whole input.
const giveUp = -1

// fields merges the fields at b[i:] into the struct at base. It returns the index of the first
// field that it cannot read to its end, which it leaves alone, or else len(b), or giveUp. Every
// sub-message is a prefix of b, so that one index serves them all.
//
// It is one long function because it is the inner loop, where a call costs as much as a field.
func (d *decoder) fields(t *Type, base unsafe.Pointer, b []byte, i, depth int) (next int) {
	if depth >= maxDepth {
		return giveUp
	}
	if t.hasRequired {
		d.mayLack = true
	}
	for uint(i) < uint(len(b)) {
		// Find the field.
		start, tag := i, uint64(b[i])
		i++
		if tag >= 0x80 {
			tag, i = varint(b, start)
			if i < 0 {
				return start
			}
		}
		f := t.find(tag)
		if f == nil {
			i = d.otherFields(t, base, b, start, depth)
			if i <= start {
				return i
			}
			continue
		}

		// Read its number, or its length.
		var v uint64
		switch {
		case f.kind == fixed64Kind:
			if len(b)-i < 8 {
				return start
			}
			v = binary.LittleEndian.Uint64(b[i:])
			i += 8
		case f.kind == fixed32Kind:
			if len(b)-i < 4 {
				return start
			}
			v = uint64(binary.LittleEndian.Uint32(b[i:]))
			i += 4
		case uint(i) < uint(len(b)) && b[i] < 0x80:
			v = uint64(b[i])
			i++
		default:
			v, i = varint(b, i)
			if i < 0 {
				return start
			}
		}

		p := unsafe.Add(base, f.offset)
		if f.kind.isNumber() {
			if !f.direct {
				p = d.place(f, base, nil)
			}
			storeNumber(f.kind, p, v)
			continue
		}
		if v > uint64(len(b)-i) {
			return start
		}
		end := i + int(v)
		switch {
		case f.direct:
		case f.place == inList && (*sliceHeader)(p).len < (*sliceHeader)(p).cap:
			list := (*sliceHeader)(p)
			p = unsafe.Add(list.data, uintptr(list.len)*f.size)
			list.len++
		case f.place == inWrapper && f.presenceBit == 0 && (*interfaceHeader)(p).typeWord == nil:
			oneof := (*interfaceHeader)(p)
			p = d.takeOne(f.shape)
			if p == nil {
				p = d.take(f.shape, f.size)
			}
			oneof.typeWord, oneof.data = f.wrapper, p
		default:
			p = d.place(f, base, b[start:])
		}

		switch f.kind {
		case messageKind:
			left := d.onSpine && d.leaveSpine(end-i)
			inner := *(*unsafe.Pointer)(p)
			if inner == nil {
				inner = d.takeOne(f.messageShape)
				if inner == nil {
					inner = d.take(f.messageShape, f.messageShape.size)
				}
				*(*unsafe.Pointer)(p) = inner
			} else if left || d.onSpine {
				return giveUp // merging could join two segments
			}
			if d.fields(f.message, inner, b[:end], i, depth+1) != end {
				return giveUp
			}
			d.returnToSpine(left)
		case stringKind, utf8Kind:
			text, valid := "", true
			if v > 0 {
				text, valid = d.text(b[i:end])
			}
			if !valid && f.kind == utf8Kind {
				return giveUp
			}
			*(*string)(p) = text
		case bytesKind:
			if room := d.takeFewBytes(uintptr(v)); room != nil {
				*(*[]byte)(p) = unsafe.Slice(room, end-i)
				copy(unsafe.Slice(room, end-i), b[i:end])
			} else {
				*(*[]byte)(p) = d.bytes(f, b[i:end])
			}
		case packedKind:
			if !d.packed(f, (*sliceHeader)(p), b[i:end]) {
				return giveUp
			}
		default:
			e, left := d.beginEntry(f, p, b[start:], end-i)
			ok := d.fields(f.message, unsafe.Pointer(e), b[:end], i, depth+1) == end
			if !d.endEntry(f, p, e, left) || !ok {
				return giveUp
			}
		}
		i = end
	}
	return i
}

// place marks f as set in the struct at base, and returns where its next value goes. Run starts
// with that field, if the fields after it may help to size a list.
func (d *decoder) place(f *field, base unsafe.Pointer, run []byte) unsafe.Pointer {
	p := unsafe.Add(base, f.offset)
	if f.presenceBit != 0 {
		*(*uint32)(unsafe.Add(base, f.presenceOffset)) |= f.presenceBit
	}
	switch f.place {
	case inStruct:
	case inWrapper:
		oneof := (*interfaceHeader)(p)
		if oneof.typeWord != f.wrapper {
			oneof.typeWord, oneof.data = f.wrapper, d.take(f.shape, f.size)
		}
		return oneof.data
	case behindPointer:
		if *(*unsafe.Pointer)(p) == nil {
			*(*unsafe.Pointer)(p) = d.take(f.shape, f.size)
		}
		return *(*unsafe.Pointer)(p)
	case inListBehindPointer:
		if *(*unsafe.Pointer)(p) == nil {
			*(*unsafe.Pointer)(p) = d.take(f.headerShape, unsafe.Sizeof(sliceHeader{}))
		}
		p = *(*unsafe.Pointer)(p)
		fallthrough
	case inList:
		list := (*sliceHeader)(p)
		if list.len == list.cap {
			d.grow(f, list, d.expectedValues(f, run, list.len))
		}
		list.len++
		return unsafe.Add(list.data, uintptr(list.len-1)*f.size)
	}
	return p
}

// varint returns the varint at b[i:] and the index after it, which is negative if it is invalid
// or cut short.
func varint(b []byte, i int) (v uint64, next int) {
	if i+1 < len(b) && b[i] >= 0x80 && b[i+1] < 0x80 {
		return uint64(b[i]&0x7f) | uint64(b[i+1])<<7, i + 2
	}
	if len(b)-i >= 8 {
		if v, n := varintInWord(binary.LittleEndian.Uint64(b[i:])); n <= 8 {
			return v, i + n
		}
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

// empty is the value of bytes that are present and have no contents.
var empty = []byte{}

// bytes returns the value of a bytes field whose contents are b.
func (d *decoder) bytes(f *field, b []byte) []byte {
	if len(b) == 0 {
		if f.explicit {
			return empty
		}
		return nil
	}
	if room := d.roomForBytes(len(b)); room != nil {
		copy(room, b)
		return room
	}
	own := make([]byte, len(b))
	copy(own, b) // straight after make, so that the compiler leaves out the zeroing
	d.noteOrdinary(unsafe.Pointer(&own[0]), len(b))
	return own
}

// roomForBytes returns n bytes for a bytes field, which the caller overwrites. It returns nil if
// they should be an allocation of their own, which the caller can make without zeroing it.
func (d *decoder) roomForBytes(n int) []byte {
	if d.Payloads != nil && n >= d.PayloadFrom {
		return d.Payloads.Allocate(n)
	}
	if d.Arena != nil || d.Bulk && n <= maxLeaf || uintptr(n) < d.MinAllocation {
		return unsafe.Slice((*byte)(d.take(bytesShape, uintptr(n))), n)
	}
	return nil
}

// otherFields is fields for the run at b[i:] that t has no entries for.
func (d *decoder) otherFields(t *Type, base unsafe.Pointer, b []byte, i, depth int) (next int) {
	start := i
	keeps := !t.needsLibrary && !d.DiscardUnknown && t.goType != nil // a map's entry drops them
	for i < len(b) {
		tag, valueAt := varint(b, i)
		if valueAt < 0 || t.find(tag) != nil {
			break
		}
		if tag>>3 < uint64(protowire.MinValidNumber) || tag>>3 > uint64(protowire.MaxValidNumber) {
			return giveUp
		}
		size := protowire.ConsumeFieldValue(protowire.Number(tag>>3), protowire.Type(tag&7), b[valueAt:])
		if size < 0 {
			break
		}
		i = valueAt + size
		if keeps {
			unknown := (*[]byte)(unsafe.Add(base, t.unknownOffset))
			*unknown = append(protowire.AppendVarint(*unknown, tag), b[valueAt:i]...)
			d.noteOrdinary(unsafe.Pointer(&(*unknown)[0]), size+1)
		}
	}
	if t.needsLibrary && i > start && !d.mergeByLibrary(t, base, b[start:i], depth) {
		return giveUp
	}
	return i
}

// mergeByLibrary decodes fields that may be groups or extensions into the struct at base.
func (d *decoder) mergeByLibrary(t *Type, base unsafe.Pointer, b []byte, depth int) bool {
	// The library does not say what it allocates. A map of extensions takes about perRun, and OTLP's many
	// small messages usualPerByte. The guard must allow for empty ones, which have two bytes and a whole struct.
	const perRun, usualPerByte, mostPerByte = 512, 8, 128
	d.ordinary += perRun + usualPerByte*len(b)
	if d.Bulk && !d.onSpine {
		d.noteShared(base, mostPerByte*len(b))
	}
	d.libraryCalls--
	options := proto.UnmarshalOptions{
		Merge: true, AllowPartial: true, DiscardUnknown: d.DiscardUnknown,
		RecursionLimit: protowire.DefaultRecursionLimit - depth,
	}
	result, err := options.UnmarshalState(protoiface.UnmarshalInput{Buf: b, Message: t.messageAt(base).ProtoReflect()})
	d.mayLack = d.mayLack || result.Flags&protoiface.UnmarshalInitialized == 0
	return err == nil && d.libraryCalls >= 0
}
