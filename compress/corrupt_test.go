package compress_test

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"testing"
	"testing/iotest"

	"google.golang.org/grpc/encoding"

	"github.com/rebuf/rebuf/compress/internal/compresstest"
	"github.com/rebuf/rebuf/compress/snappy"
	"github.com/rebuf/rebuf/internal/testutil"
)

// samples are stored in compressed and in uncompressed blocks.
var samples = [][]byte{compresstest.Text(1, 1500), testutil.Pattern(1, 300)}

func TestTruncationIsAnError(t *testing.T) {
	const snappyIdentifier = 10 // bytes, which make an empty stream
	eachFormat(t, func(t *testing.T, c encoding.Compressor) {
		for _, data := range samples {
			message := compresstest.Compress(t, c, data)
			for size := 1; size < len(message); size++ {
				if c.Name() != snappy.Name || size != snappyIdentifier {
					compresstest.WantError(t, c, message[:size], "unexpected EOF")
					compresstest.WantContent(t, c, message, data)
				}
			}
		}
	})
}

func TestTrailingGarbageIsAnError(t *testing.T) {
	eachFormat(t, func(t *testing.T, c encoding.Compressor) {
		message := compresstest.Compress(t, c, samples[0])
		for size := 1; size < 40; size++ {
			compresstest.WantError(t, c, slices.Concat(message, make([]byte, size)), "")
			compresstest.WantError(t, c, slices.Concat(message, bytes.Repeat([]byte("x"), size)), "")
		}
	})
}

func TestFlippedBitNeverChangesTheContent(t *testing.T) {
	// The top bit of a chunk's type makes the chunk one that readers must skip.
	const snappySkipBit = 10*8 + 7
	eachFormat(t, func(t *testing.T, c encoding.Compressor) {
		for _, data := range samples {
			message := compresstest.Compress(t, c, data)
			for bit := range 8 * len(message) {
				if c.Name() == snappy.Name && bit == snappySkipBit {
					continue
				}
				corrupt := bytes.Clone(message)
				corrupt[bit/8] ^= 1 << (bit % 8)
				if got, err := compresstest.Decompress(c, bytes.NewReader(corrupt), 1<<20); err == nil && !bytes.Equal(got, data) {
					t.Fatalf("flipping bit %d gives other content, and no error", bit)
				}
				compresstest.WantContent(t, c, message, data)
			}
		}
	})
}

func TestFailedSourceIsReported(t *testing.T) {
	eachFormat(t, func(t *testing.T, c encoding.Compressor) {
		for _, data := range samples {
			message := compresstest.Compress(t, c, data)
			for size := range len(message) + 1 {
				src := io.MultiReader(bytes.NewReader(message[:size]), iotest.ErrReader(errBroken))
				if _, err := compresstest.Decompress(c, src, 1<<20); !errors.Is(err, errBroken) {
					t.Fatalf("source fails after %d of %d bytes: error %v", size, len(message), err)
				}
			}
		}
	})
}

// Whatever comes in, a success has read all of it, and the next message is whole.
func FuzzDecompress(f *testing.F) {
	var compressors []encoding.Compressor
	var messages [][]byte
	for _, format := range formats {
		c := format.fresh(f)
		compressors, messages = append(compressors, c), append(messages, compresstest.Compress(f, c, samples[0]))
		for _, data := range append(samples, make([]byte, 200<<10)) {
			f.Add(compresstest.Compress(f, c, data))
		}
	}
	f.Fuzz(func(t *testing.T, input []byte) {
		const limit = 1 << 20
		for i, c := range compressors {
			src := bytes.NewReader(input)
			if got, err := compresstest.Decompress(c, src, limit); err == nil && len(got) < limit && src.Len() > 0 {
				t.Errorf("%s left %d bytes unread", c.Name(), src.Len())
			}
			compresstest.WantContent(t, c, messages[i], samples[0])
			compresstest.WantContent(t, c, compresstest.Compress(t, c, input), input)
		}
	})
}
