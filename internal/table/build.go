package table

import (
	"reflect"
	"unsafe"

	"google.golang.org/protobuf/proto"
)

// This file builds values in an arena, for programs that make their messages themselves.

// shapesByPointer has the shape of T under the type *T.
var shapesByPointer typeCache[*shape]

// Make returns n zero values in a. N and the size of T are positive.
func Make[T any](a *Arena, n int) []T {
	s := shapesByPointer.get((*T)(nil), func(pointer reflect.Type) *shape { return shapeOf(pointer.Elem()) })
	return unsafe.Slice((*T)(a.take(s, uintptr(n*SizeOf[T]()))), n)
}

// SizeOf returns the size of a T, and is quicker than reflection.
func SizeOf[T any]() int {
	var values []T
	return int(unsafe.Sizeof(values[0]))
}

// A cloner copies one message into an arena.
type cloner struct {
	arena *Arena
	// ordinary is the memory of the collector's that the copy points to.
	ordinary int
}

// Clone returns a deep copy of m, which is of type t, and about how many bytes of the collector's
// memory that keeps alive. The copy is in a, but for its maps and the strings that it shares with m.
// Clone returns nil if the library must make the copy.
func (t *Type) Clone(m proto.Message, a *Arena) (_ proto.Message, ordinary int) {
	if addressOf(m) == nil || !t.Decodes() {
		return nil, 0
	}
	c := cloner{arena: a}
	base := c.message(t, addressOf(m), 0)
	if base == nil {
		return nil, 0
	}
	return t.messageAt(base), c.ordinary
}

// message returns a copy of the struct at src, or nil if it gives up. As in proto.Clone, the copy
// of a nil message is an empty one.
func (c *cloner) message(t *Type, src unsafe.Pointer, depth int) unsafe.Pointer {
	if src != nil && !t.plain && t.hasExtensions(src) {
		c.ordinary += int(t.size) + proto.Size(t.messageAt(src))
		return addressOf(proto.Clone(t.messageAt(src)))
	}
	dst := c.arena.take(t.shape, t.size)
	if src == nil {
		return dst
	}
	if depth >= maxDepth {
		return nil
	}
	if unknown := *(*[]byte)(unsafe.Add(src, t.unknownOffset)); len(unknown) > 0 {
		*(*[]byte)(unsafe.Add(dst, t.unknownOffset)) = c.bytes(unknown)
	}
	for i := range t.fields {
		f := &t.fields[i]
		if f.isUnset(src) {
			continue
		}
		from, to := unsafe.Add(src, f.offset), unsafe.Add(dst, f.offset)
		if f.kind == oneofKind {
			f, from = f.member(*(*interfaceHeader)(from))
			if from == nil {
				return nil
			}
			wrapper := c.arena.take(f.shape, f.size)
			*(*interfaceHeader)(to), to = interfaceHeader{f.wrapper, wrapper}, wrapper
		}
		if f.presenceBit != 0 {
			*(*uint32)(unsafe.Add(dst, f.presenceOffset)) |= f.presenceBit
		}
		switch f.action {
		case writeString:
			*(*string)(to) = *(*string)(from)
			c.ordinary += len(*(*string)(to))
		case writeInt64, writeFixed64:
			*(*uint64)(to) = *(*uint64)(from)
		case writeMessage:
			*(*unsafe.Pointer)(to) = c.message(f.message, *(*unsafe.Pointer)(from), depth+1)
			if *(*unsafe.Pointer)(to) == nil {
				return nil
			}
		default:
			if !c.field(f, to, from, depth) {
				return nil
			}
		}
	}
	return dst
}

// field copies the field at from to the same field at to.
func (c *cloner) field(f *field, to, from unsafe.Pointer, depth int) bool {
	if f.place == behindPointer || f.place == inListBehindPointer {
		from = *(*unsafe.Pointer)(from)
		if from == nil {
			return false
		}
		s, size := f.shape, f.size
		if f.place == inListBehindPointer {
			s, size = f.headerShape, f.headerShape.size
		}
		*(*unsafe.Pointer)(to) = c.arena.take(s, size)
		to = *(*unsafe.Pointer)(to)
	}
	if !f.isList() {
		return c.values(f, to, from, 1, depth)
	}
	list := *(*sliceHeader)(from)
	if list.len == 0 {
		return true
	}
	values := c.arena.take(f.shape, uintptr(list.len)*f.size)
	*(*sliceHeader)(to) = sliceHeader{values, list.len, list.len}
	return c.values(f, values, list.data, list.len, depth)
}

// values copies n of f's values.
func (c *cloner) values(f *field, to, from unsafe.Pointer, n, depth int) bool {
	switch f.kind {
	case messageKind, groupKind:
		copies := unsafe.Slice((*unsafe.Pointer)(to), n)
		for i, original := range unsafe.Slice((*unsafe.Pointer)(from), n) {
			copies[i] = c.message(f.message, original, depth+1)
			if copies[i] == nil {
				return false
			}
		}
	case bytesKind:
		copies := unsafe.Slice((*[]byte)(to), n)
		for i, original := range unsafe.Slice((*[]byte)(from), n) {
			copies[i] = c.bytes(original)
		}
	case stringKind, utf8Kind:
		copies := unsafe.Slice((*string)(to), n)
		for i, original := range unsafe.Slice((*string)(from), n) {
			copies[i] = original
			c.ordinary += len(original)
		}
	case mapKind:
		return c.mapEntries(f, to, from, depth)
	default:
		move[byte](to, from, n*int(f.size))
	}
	return true
}

func (c *cloner) bytes(b []byte) []byte {
	if len(b) == 0 {
		return empty
	}
	copied := unsafe.Slice((*byte)(c.arena.take(bytesShape, uintptr(len(b)))), len(b))
	copy(copied, b)
	return copied
}

func (c *cloner) mapEntries(f *field, to, from unsafe.Pointer, depth int) bool {
	count := reflect.NewAt(f.stored, from).Elem().Len()
	if count == 0 {
		return true
	}
	f.makeMap(to, count)
	c.ordinary += mapBytes + count*entryBytes
	e, value := new(entry), &f.message.fields[1]
	return f.eachEntry(from, e, func() bool {
		c.ordinary += len(e.keyString)
		return c.values(value, e.at(value), e.at(value), 1, depth+1) && f.putEntry(to, e)
	})
}
