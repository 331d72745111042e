package compressor

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"strings"
	"testing"
	"testing/iotest"
)

var errBroken = errors.New("broken")

// The identity format compresses nothing.
type (
	identityEncoder struct{ io.Writer }
	identityDecoder struct{ io.Reader }
)

func (e *identityEncoder) Reset(dst io.Writer) { e.Writer = dst }
func (*identityEncoder) Close() error          { return nil }
func (*identityEncoder) Footprint() int        { return 0 }
func (*identityDecoder) Footprint() int        { return 0 }

// Reset refuses an empty source, as a format with a header does.
func (d *identityDecoder) Reset(src *bufio.Reader) error {
	d.Reader = src
	_, err := src.Peek(1)
	return err
}

func newIdentity() *compressor {
	return New(Format{
		Name:       "identity",
		NewEncoder: func() (Encoder, error) { return new(identityEncoder), nil },
		NewDecoder: func() (Decoder, error) { return new(identityDecoder), nil },
	}).(*compressor)
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(p []byte) (int, error) { return f(p) }

func TestEveryEndOfAWriterRecyclesOnce(t *testing.T) {
	broken := writerFunc(func([]byte) (int, error) { return 0, errBroken })
	short := writerFunc(func(p []byte) (int, error) { return len(p) - 1, nil })
	for name, test := range map[string]struct {
		dst       io.Writer
		size      int
		skipClose bool
		want      error
	}{
		"Close":        {dst: io.Discard, size: 10},
		"failed Write": {dst: broken, size: 3 * pieceSize, skipClose: true, want: errBroken},
		"short Write":  {dst: short, size: 3 * pieceSize, skipClose: true, want: io.ErrShortWrite},
		"failed Close": {dst: broken, size: 10, want: errBroken},
	} {
		t.Run(name, func(t *testing.T) {
			c := newIdentity()
			w, _ := c.Compress(test.dst)
			_, err := w.Write(make([]byte, test.size))
			if !test.skipClose {
				err = w.Close()
			}
			if !errors.Is(err, test.want) || count(c.writing) != 1 {
				t.Fatalf("error %v and %d idle states, want %v and 1", err, count(c.writing), test.want)
			}
			if err := w.Close(); !errors.Is(err, test.want) || count(c.writing) != 1 {
				t.Errorf("after another Close: error %v and %d idle states, want %v and 1", err, count(c.writing), test.want)
			}
		})
	}
}

func TestEveryEndOfAReaderRecyclesOnce(t *testing.T) {
	for name, test := range map[string]struct {
		src        io.Reader
		closeFirst bool
		want       error
	}{
		"EOF":          {src: strings.NewReader("abc"), want: io.EOF},
		"Close":        {src: strings.NewReader("abc"), closeFirst: true, want: errReaderClosed},
		"failed input": {src: io.MultiReader(strings.NewReader("abc"), iotest.ErrReader(errBroken)), want: errBroken},
	} {
		t.Run(name, func(t *testing.T) {
			c := newIdentity()
			r, err := c.Decompress(test.src)
			if err != nil {
				t.Fatal(err)
			}
			if test.closeFirst {
				r.(io.Closer).Close()
			}
			for err == nil {
				_, err = r.Read(make([]byte, 2))
			}
			for range 3 {
				if !errors.Is(err, test.want) || count(c.reading) != 1 {
					t.Fatalf("error %v and %d idle states, want %v and 1", err, count(c.reading), test.want)
				}
				r.(io.Closer).Close()
				_, err = r.Read(make([]byte, 2))
			}
		})
	}
}

func TestRefusedMessageRecyclesItsDecoder(t *testing.T) {
	c := newIdentity()
	r, err := c.Decompress(bytes.NewReader(nil))
	if r != nil || !errors.Is(err, io.ErrUnexpectedEOF) || count(c.reading) != 1 {
		t.Errorf("Decompress = %v, %v, with %d idle states; want a truncation and 1", r, err, count(c.reading))
	}
}
