package table

import (
	"encoding/binary"
	"math/bits"
	"unsafe"
)

// A Pool is where an Encoder gets more scratch space. Its buffers need not be cleared.
type Pool interface {
	Get(n int) *[]byte
	Put(buf *[]byte)
}

const (
	// minGap is the length from which contents are not copied into the scratch space.
	minGap = 1 << 10
	// maxHead is the most that a tag and a number or a length take.
	maxHead = 5 + binary.MaxVarintLen64
)

// A writer builds an encoding from its end. Each length is then known by the time that it is
// written, so no pass is needed to measure, and none can disagree with another.
type writer struct {
	scratch []byte // the encoding so far is scratch[at:], with the gaps put in
	at      int
	gaps    []gap // the last of the encoding first
	inGaps  int   // their total length

	pool   Pool
	pooled *[]byte // nil while the scratch space is first
	first  [4 << 10]byte
}

// A gap is long contents, which stay in the message until the encoding's size is known.
type gap struct {
	contents []byte
	fromEnd  int // how many bytes of scratch space come after it
}

// Size returns the length of the encoding so far.
func (w *writer) Size() int { return len(w.scratch) - w.at + w.inGaps }

// reserve makes room for n more bytes.
func (w *writer) reserve(n int) {
	if w.at < n {
		w.growScratch(n)
	}
}

func (w *writer) growScratch(n int) {
	written := w.scratch[w.at:]
	const growth = 4
	larger := w.pool.Get(max(growth*min(len(w.scratch), 16<<20), 2*len(written)+n))
	w.at = len(*larger) - len(written)
	copy((*larger)[w.at:], written)
	if w.pooled != nil {
		w.pool.Put(w.pooled)
	}
	w.scratch, w.pooled = *larger, larger
}

// varint writes v, for which there is room.
func (w *writer) varint(v uint64) {
	if v < 0x80 {
		w.at--
		w.scratch[w.at] = byte(v)
		return
	}
	w.longVarint(v)
}

func (w *writer) longVarint(v uint64) {
	w.at -= (bits.Len64(v) + 6) / 7
	binary.PutUvarint(w.scratch[w.at:], v)
}

// head writes a tag and a length.
func (w *writer) head(tag uint64, length int) {
	w.reserve(maxHead)
	w.varint(uint64(length))
	w.varint(tag)
}

// shortHead is head, if each takes one byte and there is room. Otherwise it reports false.
func (w *writer) shortHead(tag uint64, length int) bool {
	at := w.at - 2
	if tag|uint64(length) >= 0x80 || at < 0 {
		return false
	}
	w.scratch[at+1], w.scratch[at], w.at = byte(length), byte(tag), at
	return true
}

// shortText writes a string and its head, if it is short ASCII and there is room. Otherwise
// it reports false. It checks the words as it copies them.
func (w *writer) shortText(tag uint64, text string) bool {
	n, at := len(text), w.at-len(text)-2
	if tag|uint64(n) >= 0x80 || at < 0 {
		return false
	}
	out := w.scratch[at:w.at]
	out[0], out[1] = byte(tag), byte(n)
	if !copyASCII(out[2:], unsafe.Slice(unsafe.StringData(text), n)) {
		return false
	}
	w.at = at
	return true
}

// copyASCII copies src to dst, which is as long, and reports whether it is all ASCII.
func copyASCII(dst, src []byte) bool {
	var seen uint64
	order := binary.LittleEndian
	switch n := len(src); {
	case n >= 8:
		for i := 0; i < n-8; i += 8 {
			word := order.Uint64(src[i:])
			order.PutUint64(dst[i:], word)
			seen |= word
		}
		last := order.Uint64(src[n-8:])
		order.PutUint64(dst[n-8:], last)
		seen |= last
	case n >= 4:
		first, last := order.Uint32(src), order.Uint32(src[n-4:])
		order.PutUint32(dst, first)
		order.PutUint32(dst[n-4:], last)
		seen = uint64(first | last)
	case n > 0:
		dst[0], dst[n/2], dst[n-1] = src[0], src[n/2], src[n-1]
		seen = uint64(src[0] | src[n/2] | src[n-1])
	}
	return seen&highBits == 0
}

// contents writes b, or notes it as a gap, and leaves room for its head.
func (w *writer) contents(b []byte) {
	if len(b) >= minGap {
		w.gaps = append(w.gaps, gap{b, len(w.scratch) - w.at})
		w.inGaps += len(b)
		w.reserve(maxHead)
		return
	}
	w.reserve(len(b) + maxHead)
	w.at -= len(b)
	copy(w.scratch[w.at:], b)
}

// Parts returns how many parts the encoding has.
func (w *writer) Parts() int { return 2*len(w.gaps) + 1 }

// Part returns a part of the encoding, and says whether it is the message's own memory.
// Nobody may write to it. The others are valid until Release.
func (w *writer) Part(i int) (part []byte, own bool) {
	next := len(w.gaps) - 1 - i/2 // the gap that is, or follows, this part
	if i%2 == 1 {
		return w.gaps[next].contents, true
	}
	from, to := w.at, len(w.scratch)
	if i > 0 {
		from = len(w.scratch) - w.gaps[next+1].fromEnd
	}
	if next >= 0 {
		to -= w.gaps[next].fromEnd
	}
	return w.scratch[from:to], false
}

func (w *writer) reset() {
	const maxIdleGaps = 4096
	if w.pooled != nil {
		w.pool.Put(w.pooled)
	}
	clear(w.gaps)
	w.gaps = w.gaps[:0]
	if cap(w.gaps) > maxIdleGaps {
		w.gaps = nil
	}
	w.scratch, w.pool, w.pooled, w.inGaps = nil, nil, nil, 0
}
