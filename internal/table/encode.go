package table

import (
	"encoding/binary"
	"reflect"
	"sync"
	"unsafe"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
)

// An Encoder holds one message's encoding, which equals proto.Marshal's but for the order
// of map entries.
type Encoder struct {
	writer
	entries entryStack
	depth   int
}

var encoders = sync.Pool{New: func() any { return new(Encoder) }}

// Encode returns m's encoding, which the caller releases, or nil if the library must make
// it. M is of t's type, and is only read.
func (t *Table) Encode(m proto.Message, pool Pool) *Encoder {
	base := addressOf(m)
	if base == nil || t.hasExtensions(base) {
		return nil
	}
	e := encoders.Get().(*Encoder)
	e.scratch, e.at, e.pool, e.depth = e.first[:], len(e.first), pool, 0
	if !e.fields(t, base) {
		e.Release()
		return nil
	}
	return e
}

// Release ends the caller's use of e.
func (e *Encoder) Release() {
	e.reset()
	encoders.Put(e)
}

func (t *Table) hasExtensions(base unsafe.Pointer) bool {
	if t.extensionsOffset == 0 || *(*unsafe.Pointer)(unsafe.Add(base, t.extensionsOffset)) == nil {
		return false
	}
	return reflect.NewAt(t.extensionsType, unsafe.Add(base, t.extensionsOffset)).Elem().Len() > 0
}

// isOrdinary reports whether fields can write the struct at base.
func (t *Table) isOrdinary(base unsafe.Pointer) bool {
	return base != nil && !t.unsupported && t.extensionsOffset == 0
}

// message writes the contents of the struct at base, which may be nil.
func (e *Encoder) message(t *Table, base unsafe.Pointer) bool {
	switch {
	case base == nil:
		return !t.hasRequired && !t.unsupported
	case t.unsupported || t.hasExtensions(base):
		encoded, err := proto.Marshal(t.messageAt(base))
		e.contents(encoded)
		return err == nil
	}
	return e.fields(t, base)
}

// fields writes the struct at base, from its last field to its first. It is the inner loop,
// so it has the commonest values in line: messages and short strings.
//
// It reads each pointer and slice header once. So if another goroutine changes the message,
// which is the program's fault, the result is still some valid encoding.
func (e *Encoder) fields(t *Table, base unsafe.Pointer) bool {
	if e.depth >= protowire.DefaultRecursionLimit { // as in a message that holds itself
		return false
	}
	e.depth++
	if unknown := *(*[]byte)(unsafe.Add(base, t.unknownOffset)); len(unknown) > 0 {
		e.contents(unknown)
	}
	fields := t.fields
	for i := len(fields) - 1; i >= 0; i-- {
		f := &fields[i]
		p := unsafe.Add(base, f.offset)
		if f.isUnset(base, p) {
			if f.required {
				return false
			}
			continue
		}

		// Find its values.
		count := 1
		switch f.place {
		case inStruct:
			if f.kind == oneofKind {
				f, p = f.member(*(*interfaceHeader)(p))
			}
		case behindPointer:
			p = *(*unsafe.Pointer)(p)
		case inListBehindPointer:
			p = *(*unsafe.Pointer)(p)
			if p == nil {
				return false
			}
			fallthrough
		default:
			list := (*sliceHeader)(p)
			p, count = list.data, list.len
		}
		if p == nil && count > 0 {
			return false
		}

		// Write them.
		for count--; count >= 0; count-- {
			p := unsafe.Add(p, uintptr(count)*f.size)
			switch f.kind {
			case messageKind:
				if inner := *(*unsafe.Pointer)(p); f.message.isOrdinary(inner) {
					after := e.Size()
					if !e.fields(f.message, inner) {
						return false
					}
					if size := e.Size() - after; !e.shortHead(f.tag, size) {
						e.head(f.tag, size)
					}
					continue
				}
			case utf8Kind:
				if text := *(*string)(p); e.shortText(f.tag, text) {
					continue
				}
			default:
			}
			if !e.value(f, p) {
				return false
			}
		}
	}
	e.depth--
	return true
}

// isUnset reports whether the field at p, in the struct at base, is left out.
func (f *field) isUnset(base, p unsafe.Pointer) bool {
	switch f.test {
	case wordIsZero:
		return *(*uintptr)(unsafe.Add(p, f.testOffset)) == 0
	case is32BitZero:
		return *(*uint32)(p) == 0
	case is64BitZero:
		return *(*uint64)(p) == 0
	case isFalse:
		return !*(*bool)(p)
	}
	return *(*uint32)(unsafe.Add(base, f.presenceOffset))&f.presenceBit == 0
}

// member returns the member of a oneof that is set and its address, or nil for both.
func (f *field) member(oneof interfaceHeader) (*field, unsafe.Pointer) {
	for i := range f.members {
		if f.members[i].wrapper == oneof.typeWord {
			return &f.members[i], oneof.data
		}
	}
	return nil, nil
}

// value writes the value at p, with its tag.
func (e *Encoder) value(f *field, p unsafe.Pointer) bool {
	switch f.kind {
	case messageKind:
		after := e.Size()
		if !e.message(f.message, *(*unsafe.Pointer)(p)) {
			return false
		}
		e.head(f.tag, e.Size()-after)
		return true
	case stringKind, utf8Kind:
		text := *(*string)(p)
		b := unsafe.Slice(unsafe.StringData(text), len(text))
		if f.kind == utf8Kind && !isUTF8(b) {
			return false
		}
		e.contents(b)
		e.varint(uint64(len(b)))
	case bytesKind:
		b := *(*[]byte)(p)
		e.contents(b)
		e.varint(uint64(len(b)))
	case packedKind:
		e.packed(f, *(*sliceHeader)(p))
	case groupKind:
		e.reserve(maxHead)
		e.varint(f.tag&^7 | uint64(protowire.EndGroupType))
		if !e.message(f.message, *(*unsafe.Pointer)(p)) {
			return false
		}
		e.reserve(maxHead)
	case mapKind:
		ok := f.maps.encode(p, e, f, e.entries.push())
		e.entries.pop()
		return ok
	default:
		e.reserve(maxHead)
		e.number(f.kind, p)
	}
	e.varint(f.tag)
	return true
}

// number writes the number at p, for which there is room.
func (e *Encoder) number(k kind, p unsafe.Pointer) {
	var v uint64
	switch k {
	case fixed64Kind:
		e.at -= 8
		binary.LittleEndian.PutUint64(e.scratch[e.at:], *(*uint64)(p))
		return
	case fixed32Kind:
		e.at -= 4
		binary.LittleEndian.PutUint32(e.scratch[e.at:], *(*uint32)(p))
		return
	case boolKind:
		v = protowire.EncodeBool(*(*bool)(p))
	case int32Kind:
		v = uint64(*(*int32)(p))
	case uint32Kind:
		v = uint64(*(*uint32)(p))
	case sint32Kind:
		v = protowire.EncodeZigZag(int64(*(*int32)(p)))
	case sint64Kind:
		v = protowire.EncodeZigZag(*(*int64)(p))
	default:
		v = *(*uint64)(p)
	}
	e.varint(v)
}

// packed writes a list of numbers and its length, and leaves room for its tag.
func (e *Encoder) packed(f *field, list sliceHeader) {
	after := e.Size()
	if littleEndian && (f.element == fixed32Kind || f.element == fixed64Kind) {
		e.contents(unsafe.Slice((*byte)(list.data), list.len*int(f.size)))
	} else {
		for i := list.len - 1; i >= 0; i-- {
			e.reserve(maxHead)
			e.number(f.element, unsafe.Add(list.data, uintptr(i)*f.size))
		}
	}
	e.reserve(maxHead)
	e.varint(uint64(e.Size() - after))
}

// entry writes one entry of the map f. Its key and its value are sent even if they are zero.
func (e *Encoder) entry(f *field, current *entry) bool {
	after := e.Size()
	key, value := &f.message.fields[0], &f.message.fields[1]
	base := unsafe.Pointer(current)
	if !e.value(value, unsafe.Add(base, value.offset)) || !e.value(key, unsafe.Add(base, key.offset)) {
		return false
	}
	e.head(f.tag, e.Size()-after)
	return true
}
