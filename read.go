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
		for more := true; more; {
			more = r.yieldChunk(src, size, yield)
		}
	}
}

func (r *Recycler) yieldChunk(src io.Reader, size int, yield func([]byte, error) bool) (more bool) {
	chunk := r.allocateFor(src, size)
	defer chunk.Release()
	n, err := fill(src, chunk.Bytes())
	if n > 0 && !yield(chunk.Freeze()[:n:n], nil) {
		return false
	}
	if broken(err) {
		yield(nil, err)
	}
	return err == nil
}

// allocateFor returns memory for src to read into. Most readers may look at what
// they are given, or write less than they report, so they get zeros.
func (r *Recycler) allocateFor(src io.Reader, n int) block.Handle {
	if onlyOverwrites(src) {
		return r.userHeap().Dirty(n)
	}
	return r.userHeap().Zeroed(n)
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
// hint is the expected size, or 0; a wrong one only costs copying. It panics if
// the hint is negative.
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
	const (
		smallest = 4 << 10
		// A hint may come from a peer, so only bytes that arrive justify more.
		largestHint = 64 << 20
	)
	// One byte more than is expected lets the same read find the end.
	buf := r.allocateFor(src, min(max(hint, smallest-1), largestHint, limit)+1)
	for length := 0; ; {
		n, err := fill(src, buf.Bytes()[length:])
		length += n
		if length > limit && !broken(err) {
			err = fmt.Errorf("%w of %d bytes", ErrTooLarge, limit)
		}
		if broken(err) {
			defer buf.Release()
			return Buffer{block.Plain(bytes.Clone(buf.Bytes()[:length]))}, err
		}
		if err != nil {
			buf.Truncate(length)
			return Buffer{buf}, nil
		}
		larger := r.userHeap().Dirty(length + min(length, limit-length) + 1)
		copy(larger.Bytes(), buf.Bytes())
		if !onlyOverwrites(src) {
			clear(larger.Bytes()[length:])
		}
		buf.Release()
		buf = larger
	}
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
