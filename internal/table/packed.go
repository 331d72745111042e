package table

import (
	"encoding/binary"
	"math/bits"
	"unsafe"

	"google.golang.org/protobuf/encoding/protowire"
)

// This file decodes and encodes packed lists of numbers. Their varints differ in length at random,
// so it handles each as one word, with no branch on its length for the processor to mispredict.

// littleEndian means that fixed numbers are the same in memory as on the wire.
var littleEndian = binary.NativeEndian.Uint16([]byte{1, 0}) == 1

func (k kind) isFixed() bool { return k == fixed32Kind || k == fixed64Kind }

// varintInWord returns the varint at the start of eight bytes, and its length, which is over 8 if
// it does not end in them.
func varintInWord(word uint64) (v uint64, n int) {
	ends := ^word & highBits
	v = word & (ends ^ (ends - 1)) &^ highBits
	v = v&0x007f007f007f007f | v&0x7f007f007f007f00>>1
	v = v&0x00003fff00003fff | v&0x3fff00003fff0000>>2
	v = v&0x000000000fffffff | v&0x0fffffff00000000>>4
	return v, bits.TrailingZeros64(ends)>>3 + 1
}

// packed appends the numbers in b to a list.
func (d *decoder) packed(f *field, list *sliceHeader, b []byte) bool {
	var count int
	if f.element.isFixed() {
		count = len(b) / int(f.size)
		if len(b)%int(f.size) != 0 || !littleEndian {
			return false
		}
	} else {
		count = countVarints(b)
	}
	if count == 0 {
		return len(b) == 0
	}
	if list.cap-list.len < count {
		d.grow(f, list, count)
	}
	values := unsafe.Add(list.data, list.len*int(f.size))
	list.len += count
	switch f.element {
	case fixed32Kind, fixed64Kind:
		copy(unsafe.Slice((*byte)(values), len(b)), b)
		return true
	case boolKind:
		return readBools(unsafe.Slice((*bool)(values), count), b)
	case int64Kind, sint64Kind:
		return readVarints(unsafe.Slice((*uint64)(values), count), b, f.element == sint64Kind)
	}
	return readVarints(unsafe.Slice((*uint32)(values), count), b, f.element == sint32Kind)
}

// countVarints counts the bytes that end one.
func countVarints(b []byte) (count int) {
	for ; len(b) >= 8; b = b[8:] {
		count += bits.OnesCount64(^binary.LittleEndian.Uint64(b) & highBits)
	}
	for _, c := range b {
		count += int(^c >> 7)
	}
	return count
}

// readVarints fills values from b, and reports whether b held just those.
func readVarints[T uint32 | uint64](values []T, b []byte, zigzag bool) bool {
	if len(values) == len(b) {
		for j, c := range b {
			values[j] = T(c)
		}
		b = nil
	}
	i := 0
	for j := 0; j < len(values) && b != nil; j++ {
		v, n := uint64(0), 9
		if len(b)-i >= 8 {
			v, n = varintInWord(binary.LittleEndian.Uint64(b[i:]))
		}
		if n > 8 {
			v, n = protowire.ConsumeVarint(b[i:])
			if n < 0 {
				return false
			}
		}
		values[j] = T(v)
		i += n
	}
	if zigzag {
		for j, v := range values {
			values[j] = v>>1 ^ -(v & 1)
		}
	}
	return i == len(b)
}

func readBools(values []bool, b []byte) bool {
	for j := range values {
		v, n := protowire.ConsumeVarint(b)
		if n < 0 {
			return false
		}
		values[j], b = v != 0, b[n:]
	}
	return len(b) == 0
}

// packed writes the contents of a list of numbers, and leaves room for its head.
func (e *Encoder) packed(f *field, list sliceHeader, at int) int {
	if littleEndian && f.element.isFixed() {
		return e.contents(unsafe.Slice((*byte)(list.data), list.len*int(f.size)), at)
	}
	const batch = 64 // numbers for each check of the room
	for end := list.len; end > 0; end -= batch {
		start := max(end-batch, 0)
		at = e.reserve((end-start)*binary.MaxVarintLen64+maxHead, at)
		values := unsafe.Add(list.data, start*int(f.size))
		switch f.element {
		case int32Kind:
			at = writeVarints(e.scratch, at, unsafe.Slice((*int32)(values), end-start), false)
		case sint32Kind:
			at = writeVarints(e.scratch, at, unsafe.Slice((*int32)(values), end-start), true)
		case uint32Kind:
			at = writeVarints(e.scratch, at, unsafe.Slice((*uint32)(values), end-start), false)
		case int64Kind, sint64Kind:
			at = writeVarints(e.scratch, at, unsafe.Slice((*int64)(values), end-start), f.element == sint64Kind)
		default:
			for i := end - start - 1; i >= 0; i-- {
				at = e.number(f.element, unsafe.Add(values, i*int(f.size)), at)
			}
		}
	}
	return e.reserve(maxHead, at)
}

// writeVarints writes values before out[at], and returns where they start.
func writeVarints[T int32 | uint32 | int64](out []byte, at int, values []T, zigzag bool) int {
	var seen T
	for _, value := range values {
		seen |= value
	}
	if uint64(seen) < 0x80 && !zigzag {
		at -= len(values)
		for j, value := range values {
			out[at+j] = byte(value)
		}
		return at
	}
	for j := len(values) - 1; j >= 0; j-- {
		v := uint64(values[j])
		if zigzag {
			v = protowire.EncodeZigZag(int64(values[j]))
		}
		if v >= 1<<56 {
			at = putLongVarint(out, at, v)
			continue
		}
		word, n := varintAsWord(v)
		binary.LittleEndian.PutUint64(out[at-8:], word)
		at -= n
	}
	return at
}

// varintAsWord returns eight bytes that end with v's varint, and its length. V is below 1<<56.
func varintAsWord(v uint64) (word uint64, n int) {
	n = (bits.Len64(v|1)*9 + 64) >> 6
	return (spreadBits(v) | highBits) << ((64 - 8*n) & 63) &^ (1 << 63), n
}

// spreadBits gives each seven of v's low 56 bits a byte.
func spreadBits(v uint64) uint64 {
	v = v&0x000000000fffffff | v<<4&0x0fffffff00000000
	v = v&0x00003fff00003fff | v<<2&0x3fff00003fff0000
	return v&0x007f007f007f007f | v<<1&0x7f007f007f007f00
}

// putLongVarint writes v before out[at], and returns where it starts. It may overwrite the eight
// bytes before at.
func putLongVarint(out []byte, at int, v uint64) int {
	if v < 1<<56 {
		word, n := varintAsWord(v)
		binary.LittleEndian.PutUint64(out[at-8:], word)
		return at - n
	}
	at -= 9 + int(v>>63)
	binary.LittleEndian.PutUint64(out[at:], spreadBits(v)|highBits)
	out[at+8] = byte(v >> 56) // whose high bit also says that a tenth byte follows
	if v>>63 != 0 {
		out[at+9] = 1
	}
	return at
}
