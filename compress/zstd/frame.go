package zstd

import (
	"bufio"
	"encoding/binary"
	"fmt"
	"io"
	"math"
	"math/bits"
	"slices"

	"github.com/klauspost/compress/zstd"

	"github.com/rebuf/rebuf/compress/internal/compressor"
)

// The parts of the format that a frameReader needs, from RFC 8878.
const (
	magic            = "\x28\xb5\x2f\xfd"
	flagChecksum     = 1 << 2
	flagLongSize     = 3 << 6 // the content size follows, in eight bytes
	smallestExponent = 10     // of a window
	maxHeaderSize    = 18

	blockHeaderSize = 3
	blockRunLength  = 1 // the type of a block that is one byte, repeated
	checksumSize    = 4
	maxBlock        = 128 << 10
)

// A frameReader presents one frame of a message at a time, under a header whose
// window the decoder chooses. It can go back to the start of a frame that it was
// told to record.
type frameReader struct {
	src    *bufio.Reader
	header zstd.Header // as it was sent

	// Read returns prefix, then replay, then the rest of the frame from src.
	prefix, replay []byte
	prefixStorage  [maxHeaderSize]byte

	// blockLeft counts the bytes in src up to the next block or, if lastBlock is
	// set, the end of the frame.
	blockLeft int
	lastBlock bool

	// While recording is set, recorded has every block byte read from src.
	recording bool
	recorded  []byte
}

// next reads the header of the next frame that has content, and returns the
// window that it asks for. It returns io.EOF if the source ends before one.
func (f *frameReader) next() (window uint64, err error) {
	for {
		if _, err := f.src.Peek(1); err != nil {
			return 0, err
		}
		// A short frame may end within the length of the longest header.
		start, err := f.src.Peek(maxHeaderSize)
		if err != nil && err != io.EOF {
			return 0, err
		}
		if err := f.header.Decode(start); err != nil {
			return 0, err
		}
		if err := f.skip(int64(f.header.HeaderSize) + int64(f.header.SkippableSize)); err != nil {
			return 0, err
		}
		if !f.header.Skippable {
			break
		}
	}
	if id := f.header.DictionaryID; id != 0 {
		return 0, fmt.Errorf("frame needs dictionary %d, and dictionaries are not supported", id)
	}
	f.blockLeft, f.lastBlock, f.recorded = 0, false, f.recorded[:0]
	if f.header.SingleSegment {
		return f.header.FrameContentSize, nil
	}
	return f.header.WindowSize, nil
}

func (f *frameReader) skip(n int64) error {
	for n > 0 {
		skipped, err := f.src.Discard(int(min(n, math.MaxInt32)))
		if err != nil {
			return compressor.MidStream(err)
		}
		n -= int64(skipped)
	}
	return nil
}

// rewind goes to the start of the frame, which now declares the given window, a
// power of two. It may be called again only if record is set.
func (f *frameReader) rewind(window int, record bool) {
	var flags byte
	if f.header.HasCheckSum {
		flags |= flagChecksum
	}
	if f.header.HasFCS {
		flags |= flagLongSize
	}
	exponent := bits.TrailingZeros(uint(window)) - smallestExponent
	f.prefix = append(append(f.prefixStorage[:0], magic...), flags, byte(exponent<<3))
	if f.header.HasFCS {
		f.prefix = binary.LittleEndian.AppendUint64(f.prefix, f.header.FrameContentSize)
	}
	f.replay, f.recording = f.recorded, record
}

// Read returns io.EOF at the end of the frame.
func (f *frameReader) Read(p []byte) (int, error) {
	if len(f.prefix) > 0 {
		return consume(p, &f.prefix), nil
	}
	if len(f.replay) > 0 {
		return consume(p, &f.replay), nil
	}
	if f.blockLeft == 0 {
		if err := f.measureBlock(); err != nil {
			return 0, err
		}
	}
	n, err := f.src.Read(p[:min(len(p), f.blockLeft)])
	f.blockLeft -= n
	if f.recording {
		f.record(p[:n])
	}
	if n > 0 && err == io.EOF {
		return n, nil // whether that was too soon shows at the next call
	}
	return n, compressor.MidStream(err)
}

func consume(dst []byte, src *[]byte) int {
	n := copy(dst, *src)
	*src = (*src)[n:]
	return n
}

// measureBlock finds where the next block ends. The library checks the rest.
func (f *frameReader) measureBlock() error {
	if f.lastBlock {
		return io.EOF
	}
	raw, err := f.src.Peek(blockHeaderSize)
	if err != nil {
		return compressor.MidStream(err)
	}
	header := int(raw[0]) | int(raw[1])<<8 | int(raw[2])<<16
	size := header >> 3
	if header>>1&3 == blockRunLength {
		size = 1
	}
	f.blockLeft, f.lastBlock = blockHeaderSize+size, header&1 != 0
	if f.lastBlock && f.header.HasCheckSum {
		f.blockLeft += checksumSize
	}
	return nil
}

func (f *frameReader) record(data []byte) {
	if len(data) > cap(f.recorded)-len(f.recorded) {
		// Doubling leaves less garbage than append's smaller steps.
		f.recorded = slices.Grow(f.recorded, max(len(data), len(f.recorded)))
	}
	f.recorded = append(f.recorded, data...)
}
