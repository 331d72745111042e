package rebuf

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"iter"
	"math"
	"os"
	"strings"

	"google.golang.org/grpc"

	"github.com/rebuf/rebuf/internal/block"
)

// ErrTooLarge is the error of a ReadAllLimit whose source is over the limit.
var ErrTooLarge = errors.New("rebuf: source is larger than the limit")

// Chunks reads src to its end, in frozen chunks of the given size; the last may
// be shorter. A chunk is read-only and valid inside the loop body, where it can
// be sent without a copy; [Buffer.Freeze] has the limits.
//
// If src fails, the bytes read so far come first and the error after them, with
// a nil chunk. Nothing is read ahead, so after a break src continues from the
// end of the last chunk. Chunks panics if size is not positive.
func (r *Recycler) Chunks(src io.Reader, size int) iter.Seq2[[]byte, error] {
	if size <= 0 {
		panic(fmt.Sprintf("rebuf: chunk size %d is not positive", size))
	}
	return func(yield func([]byte, error) bool) {
		c := chunker{r: r, src: src, size: size}
		defer func() { c.reusable.Release() }()
		for more := true; more; c.started = true {
			more = c.yieldNext(yield)
		}
	}
}

const (
	// firstRead is the room that a source of unknown length gets at first. A short one
	// then costs little, however large its chunks could be.
	firstRead = 8 << 10
	// chunkGrowth is the factor by which that room grows.
	chunkGrowth = 8
)

// A chunker is the state of one loop over Chunks.
type chunker struct {
	r       *Recycler
	src     io.Reader
	size    int
	started bool // whether the source has filled a chunk
	// While recycling is off, one buffer serves every chunk, as in a loop written by hand. It counts
	// as frozen. So a codec that passes a chunk on takes a reference, and the next chunk goes elsewhere.
	reusable block.Handle
}

func (c *chunker) yieldNext(yield func([]byte, error) bool) (more bool) {
	chunk, err := c.read()
	defer chunk.Release()
	if chunk.Len() > 0 && !yield(chunk.Freeze(), nil) {
		return false
	}
	if broken(err) {
		yield(nil, err)
	}
	return err == nil
}

// read returns the next chunk, which the caller releases.
func (c *chunker) read() (block.Handle, error) {
	if !c.r.userHeap().Off() || grpc.EnableTracing { // which keeps messages, to show them later
		return c.r.readUpTo(c.src, c.size, c.room)
	}
	if !c.reusable.Alone() {
		c.replaceReusable(c.room(0))
	}
	n, err := fill(c.src, c.reusable.Freeze())
	if err == nil && n < c.size { // the source is not a short one
		start := c.reusable.Freeze()
		c.replaceReusable(c.size)
		copy(c.reusable.Freeze(), start)
		n, err = fill(c.src, c.reusable.Freeze()[len(start):])
		n += len(start)
	}
	return c.reusable.Slice(0, n), err
}

func (c *chunker) replaceReusable(size int) {
	c.reusable.Release()
	c.reusable = c.r.userHeap().Unpooled(size)
}

// room returns the size of the next buffer for a chunk that has length bytes so far.
func (c *chunker) room(length int) int {
	if c.started {
		return c.size
	}
	return max(min(c.size, firstRead), multiplyUpTo(length, chunkGrowth, c.size))
}

// multiplyUpTo returns n times factor, or limit if that is less. It cannot overflow.
func multiplyUpTo(n, factor, limit int) int {
	if n > limit/factor {
		return limit
	}
	return n * factor
}

// readUpTo reads until it has limit bytes, or src returns an error, which it passes on. Given
// the length read so far, room returns the size of the next buffer, which must be more than
// that length and at most limit. The caller releases the result, even with an error.
func (r *Recycler) readUpTo(src io.Reader, limit int, room func(length int) int) (block.Handle, error) {
	// Most readers may look at what they are given, or write less than they report, so they get zeros.
	heap, zeroed := r.userHeap(), !onlyOverwrites(src)
	buf := heap.Allocate(room(0), zeroed)
	defer func() { buf.Release() }() // on a panic too
	length, err := fill(src, buf.Bytes())
	for err == nil && length < limit {
		larger := heap.Allocate(room(length), zeroed)
		copy(larger.Bytes(), buf.Bytes())
		buf.Release()
		buf = larger
		var n int
		n, err = fill(src, buf.Bytes()[length:])
		length += n
	}
	// Small contents must not pin a large buffer.
	if length < buf.Len()/2 {
		fitted := heap.Allocate(length, false)
		copy(fitted.Bytes(), buf.Bytes())
		return fitted, err
	}
	return buf.Slice(0, length), err
}

func onlyOverwrites(src any) bool {
	switch src := src.(type) {
	case *os.File, *bytes.Reader, *bytes.Buffer, *strings.Reader:
		return true
	case *io.LimitedReader:
		return onlyOverwrites(src.R)
	case *io.SectionReader:
		outer, _, _ := src.Outer()
		return onlyOverwrites(outer)
	}
	return false
}

// ReadAll reads src to its end into a Buffer, which the caller releases. The
// hint is the expected size, or 0. It panics if the hint is negative.
//
// The hint may come from a peer, as a Content-Length does. ReadAll reserves at
// most 1 MiB before any bytes arrive, and from then on at most eight times what
// has arrived, if that is more. A correct hint under 1 MiB costs no copying, and
// with a larger one at most a seventh of the bytes are copied.
//
// A [bytes.Reader], [bytes.Buffer], [strings.Reader] or regular [os.File] needs
// no hint, and neither does an [io.LimitedReader] or [io.SectionReader] of one.
// ReadAll finds its length, and reads it straight into a buffer of that size.
//
// With an error it returns the bytes read so far, in a Buffer that need not be
// released.
func (r *Recycler) ReadAll(src io.Reader, hint int) (Buffer, error) {
	return r.ReadAllLimit(src, hint, math.MaxInt)
}

// ReadAllLimit is ReadAll for a source that may be too long. It stops at the
// first byte past the limit, and returns all that it read with [ErrTooLarge].
func (r *Recycler) ReadAllLimit(src io.Reader, hint, limit int) (Buffer, error) {
	block.CheckSize(hint)
	block.CheckSize(limit)
	// One byte more than is expected lets the same read find the end.
	plan := readPlan{limit: min(limit, math.MaxInt-1) + 1}
	if length := unreadLength(src); length > 0 {
		plan.expected = int(min(length, int64(plan.limit-1))) + 1
		plan.verified = true
	} else {
		plan.expected = min(max(hint, smallestRoom-1), plan.limit-1) + 1
	}
	buf, err := r.readUpTo(src, plan.limit, plan.room)
	if buf.Len() > limit && !broken(err) {
		err = fmt.Errorf("%w of %d bytes", ErrTooLarge, limit)
	}
	if broken(err) {
		defer buf.Release()
		return Buffer{block.Plain(bytes.Clone(buf.Bytes()))}, err
	}
	return Buffer{buf}, nil
}

const (
	// smallestRoom is the least that ReadAll reserves for a source of unknown length.
	smallestRoom = 4 << 10
	// largestUnearnedRoom is the most that ReadAll reserves because of a hint alone.
	largestUnearnedRoom = 1 << 20
	// hintGrowth is the factor by which the room grows towards a larger hint.
	hintGrowth = 8
)

// A readPlan chooses the sizes of the buffers for one ReadAll.
type readPlan struct {
	expected int  // the room that should be enough, which is at most limit
	verified bool // whether expected comes from the source itself, and not from a hint
	limit    int
}

// room returns the size of the next buffer, once length bytes have arrived.
func (p readPlan) room(length int) int {
	if length >= p.expected {
		return multiplyUpTo(length, 2, p.limit)
	}
	// The steps are counted down from the expected size. The last step is then a full
	// one, so the last copy is small.
	room := p.expected
	for !p.verified && room > largestUnearnedRoom {
		smaller := (room-1)/hintGrowth + 1
		if smaller <= length {
			break
		}
		room = smaller
	}
	return room
}

// unreadLength returns how many bytes src has left. The result is not positive if there
// are none, or if src is not of a type whose length can be trusted.
func unreadLength(src io.Reader) int64 {
	switch src := src.(type) {
	case *bytes.Buffer:
		return int64(src.Len())
	case *io.LimitedReader:
		return min(src.N, unreadLength(src.R))
	case io.Seeker:
		if total := totalLength(src); total > 0 {
			if offset, err := src.Seek(0, io.SeekCurrent); err == nil {
				return total - offset
			}
		}
	}
	return 0
}

// totalLength is like unreadLength, but includes the bytes that have been read already.
func totalLength(src any) int64 {
	switch src := src.(type) {
	case *bytes.Reader:
		return src.Size()
	case *strings.Reader:
		return src.Size()
	case *os.File:
		if info, err := src.Stat(); err == nil && info.Mode().IsRegular() {
			return info.Size()
		}
	case *io.SectionReader:
		outer, start, size := src.Outer()
		if total := totalLength(outer); 0 <= start && start < total {
			return min(size, total-start)
		}
	}
	return 0
}

// broken reports whether a reader's error is other than the end. Only io.EOF
// itself is that: an error that wraps it is a broken source.
func broken(err error) bool {
	return err != nil && err != io.EOF //nolint:errorlint // see above
}

// fill reads until dst is full or src returns an error. Unlike io.ReadFull, it
// passes that error on as it is.
func fill(src io.Reader, dst []byte) (length int, err error) {
	const maxEmptyReads = 100
	for emptyReads := 0; length < len(dst) && err == nil; {
		var n int
		n, err = src.Read(dst[length:])
		switch {
		case n < 0 || n > len(dst)-length:
			return length, fmt.Errorf("rebuf: Read returned a count of %d for %d bytes", n, len(dst)-length)
		case n > 0:
			length, emptyReads = length+n, 0
		case err == nil:
			emptyReads++
			if emptyReads == maxEmptyReads {
				err = io.ErrNoProgress
			}
		}
	}
	return length, err
}
