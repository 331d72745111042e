package zstd

import (
	"bufio"
	"fmt"
	"io"
	"math/bits"
	"time"

	"github.com/klauspost/compress/zstd"

	"github.com/rebuf/rebuf/compress/internal/compressor"
)

const (
	// firstAllowance is the window that a frame gets on its word alone.
	firstAllowance = 2 * maxBlock
	// decoderTables is the memory that a decoder holds besides its window.
	decoderTables = 1280 << 10
)

// A decoder makes frames earn their windows.
//
// The library allocates a frame's whole window before its first block. But no
// block can refer to more history than has been produced, so a smaller window
// gives the same output until it is full. The decoder therefore shows the
// library a header with a window that it can afford. When the output is about to
// outgrow that, it doubles it and decodes the frame again from the start. It
// keeps the larger window for later messages, so steady traffic is decoded once.
type decoder struct {
	library *zstd.Decoder
	// madeInBubble means that library was made in a testing/synctest bubble. Its channel
	// then belongs to that bubble, and any use from elsewhere would end the process.
	madeInBubble bool

	maxWindow int
	// allowance is the largest window that frames have earned so far.
	allowance int

	frame   frameReader
	inFrame bool
	// The frame needs wanted, and has window. Both are powers of two.
	wanted, window int
	// produced counts the frame's output since it was last rewound, and returned
	// the part that Read has returned.
	produced, returned int64
}

func (c config) newDecoder() (compressor.Decoder, error) {
	return &decoder{maxWindow: c.maxWindow}, nil
}

// renew gives d a new library decoder, which has earned no window yet.
func (d *decoder) renew() error {
	// A concurrency of 1 keeps the work on the caller's goroutine, and stops the
	// library from decoding further than the block that is being read.
	library, err := zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderLowmem(false))
	d.library, d.madeInBubble, d.allowance = library, inBubble(), firstAllowance
	return err
}

// inBubble reports whether the caller is in a synctest bubble, where the clock has no
// monotonic reading. The date would not tell, since a test can move it past the real one.
func inBubble() bool {
	now := time.Now()
	return now == now.Round(0) //nolint:staticcheck // Equal would ignore the monotonic reading
}

// Footprint allows for older versions of the library, which allocate twice the window.
func (d *decoder) Footprint() int { return decoderTables + 2*d.allowance + cap(d.frame.recorded) }

func (d *decoder) Reset(src *bufio.Reader) error {
	d.frame.src, d.inFrame = src, false
	// Nothing tells one bubble from another, so what was made in one serves one message.
	if d.library == nil || d.madeInBubble {
		return d.renew()
	}
	return nil
}

func (d *decoder) Read(p []byte) (int, error) {
	for {
		if err := d.prepare(); err != nil {
			return 0, err
		}
		// After a rewind, p is scratch for what has been returned already.
		repeated := d.returned - d.produced
		room := int64(len(p))
		if repeated > 0 {
			room = min(room, repeated)
		}
		n, err := d.library.Read(p[:room])
		d.produced += int64(n)
		if repeated > 0 {
			n = 0
		}
		d.returned += int64(n)
		if err == io.EOF { //nolint:errorlint // a wrapped EOF is a failure, not the end
			d.inFrame, err = false, nil
		}
		if n > 0 || err != nil {
			return n, err
		}
	}
}

// prepare leaves the library in a frame, with a window that has room for the one
// block that a Read may decode. It returns io.EOF after the last frame.
func (d *decoder) prepare() error {
	switch {
	case !d.inFrame:
		window, err := d.frame.next()
		if err != nil {
			return err
		}
		if window > uint64(d.maxWindow) {
			return fmt.Errorf("frame asks for a window of %d bytes, over the cap of %d (see WithMaxWindow)", window, d.maxWindow)
		}
		d.inFrame, d.returned = true, 0
		d.wanted = 1 << bits.Len64(max(window, zstd.MinWindowSize)-1)
	case d.window < d.wanted && d.produced+maxBlock > int64(d.window):
		d.allowance *= 2
	default:
		return nil
	}
	d.window, d.produced = min(d.wanted, d.allowance), 0
	d.frame.rewind(d.window, d.window < d.wanted)
	return d.library.Reset(&d.frame)
}
