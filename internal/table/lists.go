package table

import (
	"unsafe"

	"google.golang.org/protobuf/encoding/protowire"
)

// countRun guesses how many more values a list or a map will get: as many as the fields in a row,
// from the start of b, that have the same tag. It also returns their size. It counts only
// messages, strings and bytes, and returns at least 1. Nothing has checked those fields, so it
// looks only so far beyond the listed ones. Cut means that the run goes on in the next piece.
func countRun(b []byte, listed int) (count, size int, cut bool) {
	const leastLimit = 256
	if len(b) < 2 {
		return 1, 0, false
	}
	first, second, tagSize := b[0], b[1], 1+int(b[0]>>7)
	if protowire.Type(first&7) != protowire.BytesType || tagSize == 2 && second >= 0x80 {
		return 1, 0, false
	}
	i, limit := 0, max(leastLimit, 3*listed)
	for count < limit && i+tagSize < len(b) && b[i] == first && (tagSize == 1 || b[i+1] == second) {
		length, next := uint64(b[i+tagSize]), i+tagSize+1
		if length >= 0x80 {
			length, next = varint(b, i+tagSize)
		}
		if next < 0 || length > uint64(len(b)-next) {
			return count + 1, i, true
		}
		i = next + int(length)
		count++
	}
	return max(count, 1), i, false
}

// expectedValues returns how many more values to make room for in a list of f's, given the run
// that starts with the next one.
//
// Growing a long list at every piece would take three times its memory. So a run that fills much of
// a piece is taken to fill the rest of its message too. A wrong guess wastes at most half the run's size.
func (d *decoder) expectedValues(f *field, run []byte, listed int) int {
	const longRun = 4 << 10
	count, size, cut := countRun(run, listed)
	if !cut || size < longRun {
		return count
	}
	more := count * (d.reader.beyond/size + 1)
	return count + min(more+more/16, size/2/int(f.size))
}

// grow makes room in a list for n more values. It at least doubles, or runs that alternate
// would take quadratic memory. No two lists share capacity, so a program may append.
func (d *decoder) grow(f *field, list *sliceHeader, n int) {
	capacity := list.len + max(n, list.len)
	data := d.take(f.shape, uintptr(capacity)*f.size)
	if list.len > 0 {
		f.moveValues(data, list.data, list.len)
	}
	list.data, list.cap = data, capacity
}

// moveValues copies n of f's values, in a way that lets the collector see their pointers.
func (f *field) moveValues(dst, src unsafe.Pointer, n int) {
	switch f.kind {
	case messageKind, groupKind:
		move[unsafe.Pointer](dst, src, n)
	case bytesKind:
		move[[]byte](dst, src, n)
	case stringKind, utf8Kind:
		move[string](dst, src, n)
	default:
		move[byte](dst, src, n*int(f.size))
	}
}

func move[T any](dst, src unsafe.Pointer, n int) {
	copy(unsafe.Slice((*T)(dst), n), unsafe.Slice((*T)(src), n))
}
