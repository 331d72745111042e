package table

import (
	"encoding/binary"
	"unsafe"
)

// A Pool is where scratch space comes from. Its buffers need not be cleared.
type Pool interface {
	Get(n int) *[]byte
	Put(buf *[]byte)
}

const (
	// minBorrowed is the length from which contents are not copied into the scratch space.
	minBorrowed = 1 << 10
	// maxHead is the room that a tag and a number or a length take, while they are written.
	maxHead = 24
	// Scratch buffers double in size between these, but the first may be as large as maxExpected.
	minScratch, maxScratch, maxExpected = 32 << 10, 256 << 10, 1 << 20
)

// A writer builds an encoding from its end. Each length is then known by the time that it is
// written, so no pass is needed to measure, and none can disagree with another.
//
// Its methods pass along the index in the scratch space at which the encoding so far starts, which
// keeps that in a register. They may overwrite what comes before it.
type writer struct {
	scratch []byte
	// top is such that the encoding so far has top-at bytes.
	top int
	// runEnd is where the scratch space that is in no run yet ends.
	runEnd int
	// Runs make up the encoding, and are listed from the last until it is complete. Each is scratch space,
	// which is valid until Release, or else the message's own memory. Nobody may write to them.
	Runs [][]byte
	// buffers has, for each run, the pool's buffer that it is the last to be written to, or nil.
	buffers []*[]byte

	// expected is how much scratch space the type's last large message took, and filled how much
	// this one has, apart from the current buffer.
	expected, filled int

	pool   Pool
	pooled *[]byte // the scratch space, unless that is first
	first  [8 << 10]byte
}

func (w *writer) begin(pool Pool, expected int) (at int) {
	w.expected, w.filled = expected, 0
	w.scratch, w.top, w.runEnd, w.pool = w.first[:], len(w.first), len(w.first), pool
	return len(w.first)
}

// endRun makes a run of the scratch space that has been written since the last one. If last,
// nothing more will be written to this scratch space.
func (w *writer) endRun(at int, last bool) {
	var done *[]byte
	if last {
		done, w.pooled = w.pooled, nil
	}
	if at < w.runEnd || done != nil {
		w.Runs, w.buffers = append(w.Runs, w.scratch[at:w.runEnd:w.runEnd]), append(w.buffers, done)
	}
	w.runEnd = at
}

// reserve makes room for n more bytes, which is far less than minScratch.
func (w *writer) reserve(n, at int) int {
	if at < n {
		return w.nextScratch(at)
	}
	return at
}

// nextScratch goes on in another buffer. Growing one instead would copy all that has been written.
func (w *writer) nextScratch(at int) int {
	w.endRun(at, true)
	size := min(max(2*len(w.scratch), minScratch), maxScratch)
	if w.filled == 0 {
		size = max(size, min(w.expected+w.expected/8, maxExpected))
	}
	w.filled += len(w.scratch) - at
	w.pooled = w.pool.Get(size)
	w.top += len(*w.pooled) - at
	w.scratch, w.runEnd = *w.pooled, len(*w.pooled)
	return len(w.scratch)
}

// varint writes v, for which there is room.
func (w *writer) varint(v uint64, at int) int {
	if v >= 0x80 {
		return putLongVarint(w.scratch, at, v)
	}
	w.scratch[at-1] = byte(v)
	return at - 1
}

// head writes a tag, and a length or a number.
func (w *writer) head(tag, v uint64, at int) int {
	at = w.reserve(maxHead, at)
	if tag >= 0x80 || v >= 1<<56 {
		return w.varint(tag, w.varint(v, at))
	}
	word, n := varintAsWord(v)
	room := (*[9]byte)(w.scratchAt(at - 9))
	binary.LittleEndian.PutUint64(room[1:], word)
	room[8-n] = byte(tag)
	return at - n - 1
}

// shortHead is head for a tag of one byte and a v of one or two, for which there is room. The
// compiler puts it in line.
func (w *writer) shortHead(tag, v uint64, at int) int {
	if v < 0x80 {
		*(*[2]byte)(w.scratchAt(at - 2)) = [2]byte{byte(tag), byte(v)}
		return at - 2
	}
	*(*[3]byte)(w.scratchAt(at - 3)) = [3]byte{byte(tag), byte(v) | 0x80, byte(v >> 7)}
	return at - 3
}

// scratchAt returns the address of w.scratch[at], which the caller knows to be in range.
func (w *writer) scratchAt(at int) unsafe.Pointer {
	return unsafe.Add(unsafe.Pointer(unsafe.SliceData(w.scratch)), at)
}

// contents writes b, or borrows it if it is long, and leaves room for its head.
func (w *writer) contents(b []byte, at int) int {
	if len(b) >= minBorrowed {
		w.endRun(at, false)
		w.Runs, w.buffers = append(w.Runs, b), append(w.buffers, nil)
		w.top += len(b)
		return w.reserve(maxHead, at)
	}
	at = w.reserve(len(b)+maxHead, at) - len(b)
	copy(w.scratch[at:], b)
	return at
}

// copyASCII copies n bytes from src to dst, and reports whether they are all ASCII.
func copyASCII(dst, src unsafe.Pointer, n int) bool {
	var seen uint64
	switch {
	case n >= 8:
		for i := 0; i < n-8; i += 8 {
			seen |= copyWord(dst, src, i)
		}
		seen |= copyWord(dst, src, n-8)
	case n >= 4:
		seen = uint64(copyHalfWord(dst, src, 0) | copyHalfWord(dst, src, n-4))
	case n > 0:
		seen = uint64(copyByte(dst, src, 0) | copyByte(dst, src, n/2) | copyByte(dst, src, n-1))
	}
	return seen&highBits == 0
}

func copyWord(dst, src unsafe.Pointer, i int) uint64 {
	word := binary.LittleEndian.Uint64((*[8]byte)(unsafe.Add(src, i))[:])
	binary.LittleEndian.PutUint64((*[8]byte)(unsafe.Add(dst, i))[:], word)
	return word
}

func copyHalfWord(dst, src unsafe.Pointer, i int) uint32 {
	half := binary.LittleEndian.Uint32((*[4]byte)(unsafe.Add(src, i))[:])
	binary.LittleEndian.PutUint32((*[4]byte)(unsafe.Add(dst, i))[:], half)
	return half
}

func copyByte(dst, src unsafe.Pointer, i int) byte {
	c := *(*byte)(unsafe.Add(src, i))
	*(*byte)(unsafe.Add(dst, i)) = c
	return c
}

// TakeBuffer returns the pool's buffer that the ith run is in, which the caller then owns, and does not
// free before it has read the other runs. It returns nil unless the run fills most of one.
func (w *writer) TakeBuffer(i int) *[]byte {
	buf := w.buffers[i]
	if buf == nil || len(w.Runs[i]) < len(*buf)/2 {
		return nil
	}
	w.buffers[i] = nil
	return buf
}

// emptied clears s for reuse, unless an unusual message has made it large.
func emptied[T any](s []T) []T {
	const maxIdleEntries = 64 << 10
	if cap(s) > maxIdleEntries {
		return nil
	}
	clear(s)
	return s[:0]
}
