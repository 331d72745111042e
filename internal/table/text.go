package table

import (
	"encoding/binary"
	"unicode/utf8"
	"unsafe"
)

const (
	// Strings are copied into chunks of this size, which are never written again and never
	// recycled. A string that is kept pins no more than its chunk.
	stringChunk = 2 << 10
	// A string longer than this is an allocation of its own.
	maxSharedString = stringChunk / 4

	// Keys repeat, so a message remembers recent short strings, if it is long enough to gain.
	minCachingInput = 2 << 10
	maxCachedString = 64
	cacheBits       = 8
)

// A stringMaker makes the strings of an arena's messages.
type stringMaker struct {
	chunk  []byte // its length is the part that has been used
	cache  *[1 << cacheBits]string
	caches bool // whether this message uses the cache
}

// begin comes before a message of the given size. It returns the bytes that it added.
func (m *stringMaker) begin(size int) (added int) {
	if m.chunk == nil {
		m.chunk = make([]byte, 0, min(size, stringChunk)) // the arena may never be reused
	}
	m.caches = size >= minCachingInput
	if m.caches && m.cache == nil {
		m.cache = new([1 << cacheBits]string)
		return int(unsafe.Sizeof(*m.cache))
	}
	return 0
}

// end follows a message. An idle arena must not pin the chunks of its strings.
func (m *stringMaker) end() {
	if m.caches {
		clear(m.cache[:])
	}
}

// text returns a string of b, which is not empty, and reports whether that is valid UTF-8.
func (m *stringMaker) text(b []byte) (_ string, valid bool) {
	if !m.caches || len(b) > maxCachedString {
		return m.copy(b), isUTF8(b)
	}
	// Only valid strings are cached.
	cached := &m.cache[hash(b)]
	if *cached == string(b) {
		return *cached, true
	}
	if !isUTF8(b) {
		return m.copy(b), false
	}
	*cached = m.copy(b)
	return *cached, true
}

// hash looks at both ends of b, which is not empty.
func hash(b []byte) uint8 {
	const goldenRatio = 0x9e3779b97f4a7c15
	var word uint64
	if len(b) >= 8 {
		word = binary.LittleEndian.Uint64(b)*goldenRatio ^ binary.LittleEndian.Uint64(b[len(b)-8:])
	} else {
		word = uint64(b[0]) | uint64(b[len(b)/2])<<8 | uint64(b[len(b)-1])<<16
	}
	return uint8((word + uint64(len(b))<<24) * goldenRatio >> (64 - cacheBits))
}

// copy returns a string of b, which is not empty.
func (m *stringMaker) copy(b []byte) string {
	if len(b) > maxSharedString {
		return string(b)
	}
	start := len(m.chunk)
	if cap(m.chunk)-start < len(b) {
		m.chunk, start = make([]byte, 0, stringChunk), 0
	}
	m.chunk = m.chunk[:start+len(b)]
	copy(m.chunk[start:], b)
	return unsafe.String(&m.chunk[start], len(b))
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
