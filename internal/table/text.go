package table

import (
	"encoding/binary"
	"unicode/utf8"
	"unsafe"
)

// Strings are never recycled: proto.Clone shares them, so nothing could be kept safely.

const (
	// In bulk and in an arena, short strings share leaf chunks of this size with those of the
	// type's next messages. In bulk, so do bytes and numbers. A leaf chunk has no pointers, so a
	// kept value pins no more than its own chunk.
	leafChunk = 4 << 10
	// A value longer than this is an allocation of its own.
	maxLeaf = leafChunk / 8

	// Keys and names repeat, so a decoder remembers short strings, in messages long enough to gain.
	minRememberingInput = 256
	maxRemembered       = 128
	rememberedBits      = 9
)

// takeLeaf returns n zero bytes of a leaf chunk, from start if they fit there.
func (d *decoder) takeLeaf(n, start uintptr) unsafe.Pointer {
	d.inLeaves += int(start + n - d.leaves.used)
	if start+n > d.leaves.limit {
		d.leaves, start = slab{base: allocateLike[byte](leafChunk), limit: leafChunk}, 0
		d.meter.Note((*byte)(d.leaves.base), leafChunk)
		d.leafCounted = false
	}
	if !d.leafCounted && d.Bulk && !d.onSpine {
		d.segmentLeaves, d.leafCounted = d.segmentLeaves+1, true
	}
	d.leaves.used = start + n
	return unsafe.Add(d.leaves.base, start)
}

// A rememberedString is one place in a decoder's cache. It takes a string that it meets twice in
// a row, so unique ones evict nothing. That string is an allocation of its own, since the cache
// outlives the message and must pin no chunk.
type rememberedString struct {
	text     string // valid UTF-8
	lastMiss uint32 // part of the hash of the last string that was not text
}

// text returns a string of b, which is not empty, and reports whether that is valid UTF-8.
func (d *decoder) text(b []byte) (_ string, valid bool) {
	if d.remembers && len(b) <= maxRemembered {
		sum := hash(b)
		place := &d.remembered[sum>>(64-rememberedBits)]
		if place.text == string(b) {
			place.lastMiss = 0
			return place.text, true
		}
		if place.lastMiss == uint32(sum>>20) && isUTF8(b) {
			place.text = string(b)
			d.noteOrdinary(unsafe.Pointer(unsafe.StringData(place.text)), len(b))
			return place.text, true
		}
		place.lastMiss = uint32(sum >> 20)
	}
	if d.usesLeaves && len(b) <= maxLeaf {
		p := (*byte)(d.takeLeaf(uintptr(len(b)), d.leaves.used))
		copy(unsafe.Slice(p, len(b)), b)
		return unsafe.String(p, len(b)), isUTF8(b)
	}
	text := string(b)
	d.noteOrdinary(unsafe.Pointer(unsafe.StringData(text)), len(b))
	return text, isUTF8(b)
}

// hash looks at both ends of b, which is not empty.
func hash(b []byte) uint64 {
	const goldenRatio = 0x9e3779b97f4a7c15
	var word uint64
	switch n := len(b); {
	case n >= 8:
		word = binary.LittleEndian.Uint64(b)*goldenRatio ^ binary.LittleEndian.Uint64(b[n-8:])
		word ^= word >> 32
	case n >= 4:
		word = uint64(binary.LittleEndian.Uint32(b))<<24 ^ uint64(binary.LittleEndian.Uint32(b[n-4:]))
	default:
		word = uint64(b[0]) | uint64(b[n/2])<<8 | uint64(b[n-1])<<16
	}
	return (word + uint64(len(b))<<24) * goldenRatio
}

// highBits are clear in a word of ASCII.
const highBits = 0x8080808080808080

// isUTF8 is utf8.Valid, and quicker for the usual short ASCII.
func isUTF8(b []byte) bool {
	var seen uint64
	switch n := len(b); {
	case n > 64:
		return utf8.Valid(b)
	case n >= 8:
		seen = binary.LittleEndian.Uint64(b[n-8:])
		for rest := b; len(rest) > 8; rest = rest[8:] {
			seen |= binary.LittleEndian.Uint64(rest)
		}
	case n >= 4:
		seen = uint64(binary.LittleEndian.Uint32(b) | binary.LittleEndian.Uint32(b[n-4:]))
	case n > 0:
		seen = uint64(b[0] | b[n/2] | b[n-1])
	}
	return seen&highBits == 0 || utf8.Valid(b)
}
