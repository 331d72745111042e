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
	return gatherBits(word & (ends ^ (ends - 1)) &^ highBits), bits.TrailingZeros64(ends)>>3 + 1
}

// gatherBits is the inverse of spreadBits.
func gatherBits(v uint64) uint64 {
	v -= v & 0x7f007f007f007f00 >> 1
	v = v&0x00003fff00003fff | v&0x3fff00003fff0000>>2
	return v&0x000000000fffffff | v>>32<<28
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

// readVarints fills values, whose length is countVarints(b). It reports whether all of b was valid.
func readVarints[T uint32 | uint64](values []T, b []byte, zigzag bool) bool {
	read, i := 0, 0
	if len(values) == len(b) {
		for j, c := range b {
			values[j] = T(c)
		}
		read, i = len(b), len(b)
	}
	for len(b)-i >= len(varintBlock{}) {
		count, size := readBlock(values[read:], (*varintBlock)(b[i:]))
		if count == 0 {
			return false
		}
		read, i = read+count, i+size
	}
	for ; read < len(values) && i >= 0; read++ {
		var v uint64
		v, i = varint(b, i)
		values[read] = T(v)
	}
	if zigzag {
		for j, v := range values {
			values[j] = v>>1 ^ -(v & 1)
		}
	}
	return i == len(b)
}

// A varintBlock is 64 bytes of varints, and room to read a word from any of those.
type varintBlock [64 + 8]byte

// valueBits has, for each length of a varint, the bits of its word that hold its value.
var valueBits = [...]uint64{
	0, 0x7f, 0x7f7f, 0x7f7f7f, 0x7f7f7f7f, 0x7f7f7f7f7f, 0x7f7f7f7f7f7f, 0x7f7f7f7f7f7f7f, 0x7f7f7f7f7f7f7f7f,
}

// readBlock reads the varints that end in a block's first 64 bytes, and returns their count and
// their size. The count is 0 if they are invalid. It finds all their ends first, so that the
// processor need not finish one varint before it starts the next.
func readBlock[T uint32 | uint64](values []T, block *varintBlock) (count, size int) {
	const highBitsToTopByte = 0x0002040810204081
	var ends uint64 // a bit for each byte
	for i := 0; i < 64; i += 8 {
		ends |= (^binary.LittleEndian.Uint64(block[i:]) & highBits) * highBitsToTopByte >> 56 << i
	}
	for ; ends != 0; ends &= ends - 1 {
		length := bits.TrailingZeros64(ends) + 1 - size
		if uint(length) < uint(len(valueBits)) {
			values[count] = T(gatherBits(binary.LittleEndian.Uint64(block[size&63:]) & valueBits[length]))
		} else if v, n := protowire.ConsumeVarint(block[size:]); n > 0 {
			values[count] = T(v)
		} else {
			return 0, 0
		}
		count, size = count+1, size+length
	}
	return count, size
}

// readBools reports false if any bool takes more than a byte, as no encoder's does.
func readBools(values []bool, b []byte) bool {
	for j := range values {
		values[j] = b[j] != 0
	}
	return len(values) == len(b)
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
