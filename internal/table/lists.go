package table

import (
	"encoding/binary"
	"unsafe"

	"google.golang.org/protobuf/encoding/protowire"
)

// countRun guesses how many more values a list will get: as many as the fields in a row, from
// b[i:], that have the same tag. It counts only messages, strings and bytes, and returns at
// least 1. Nothing has checked those fields, so it looks only so far beyond the listed ones.
func countRun(b []byte, i, listed int) (count int) {
	const leastLimit = 256
	first, second, tagSize := b[i], b[i+1], 1+int(b[i]>>7)
	if protowire.Type(first&7) != protowire.BytesType || tagSize == 2 && second >= 0x80 {
		return 1
	}
	limit := max(leastLimit, 3*listed)
	for count < limit && i+tagSize < len(b) && b[i] == first && (tagSize == 1 || b[i+1] == second) {
		size, next := uint64(b[i+tagSize]), i+tagSize+1
		if size >= 0x80 {
			size, next = varint(b, i+tagSize)
		}
		if next < 0 || size > uint64(len(b)-next) {
			break
		}
		i = next + int(size)
		count++
	}
	return max(count, 1)
}

// grow makes room in a list for n more values. It at least doubles, or runs that alternate
// would take quadratic memory. No two lists share capacity, so a program may append.
func (a *Arena) grow(f *field, list *sliceHeader, n int) {
	capacity := list.len + max(n, list.len)
	data := a.takeValues(f.slab, uintptr(capacity)*f.size)
	switch {
	case list.len == 0:
	case f.kind == messageKind:
		move[unsafe.Pointer](data, list.data, list.len)
	case f.kind == bytesKind:
		move[[]byte](data, list.data, list.len)
	case f.kind == stringKind || f.kind == utf8Kind:
		move[string](data, list.data, list.len)
	default:
		move[byte](data, list.data, list.len*int(f.size))
	}
	list.data, list.cap = data, capacity
}

func move[T any](dst, src unsafe.Pointer, n int) {
	copy(unsafe.Slice((*T)(dst), n), unsafe.Slice((*T)(src), n))
}

// littleEndian means that fixed numbers are the same in memory as on the wire.
var littleEndian = binary.NativeEndian.Uint16([]byte{1, 0}) == 1

// packed appends the numbers in b to a list.
func (a *Arena) packed(f *field, list *sliceHeader, b []byte) bool {
	fixed := f.element == fixed32Kind || f.element == fixed64Kind
	count := 0
	if fixed {
		count = len(b) / int(f.size)
		if len(b)%int(f.size) != 0 || !littleEndian {
			return false
		}
	} else {
		for _, c := range b {
			count += int(^c >> 7) // each varint has one last byte
		}
	}
	if count == 0 {
		return len(b) == 0
	}
	if list.cap-list.len < count {
		a.grow(f, list, count)
	}
	if fixed {
		copy(unsafe.Slice((*byte)(unsafe.Add(list.data, list.len*int(f.size))), len(b)), b)
		list.len += count
		return true
	}
	for i := 0; i < len(b); list.len++ {
		v, next := uint64(b[i]), i+1
		if v >= 0x80 {
			v, next = varint(b, i)
		}
		if next < 0 {
			return false
		}
		storeNumber(f.element, unsafe.Add(list.data, list.len*int(f.size)), v)
		i = next
	}
	return true
}
