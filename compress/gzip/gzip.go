// Package gzip is a gRPC compressor for gzip that recycles its state. It is a
// faster replacement for google.golang.org/grpc/encoding/gzip, and either end of
// a call may use either. Importing it registers nothing: call [Register].
package gzip

import (
	"bufio"
	"io"

	"github.com/klauspost/compress/gzip"
	"google.golang.org/grpc/encoding"

	"github.com/rebuf/rebuf/compress/internal/compressor"
)

// Name is the compressor's name on the wire, and for grpc.UseCompressor.
const Name = "gzip"

const defaultLevel = 5

// An Option configures the compressor.
type Option func(*config) error

type config struct{ level int }

// WithLevel sets the compression level, from 1, the fastest, to 9, the smallest.
// As in the standard library, 0 stores messages uncompressed and -1 means the
// default, which here is 5.
func WithLevel(level int) Option {
	return func(c *config) error {
		c.level = level
		if level == gzip.DefaultCompression {
			c.level = defaultLevel
		}
		return compressor.CheckLevel(Name, level, gzip.DefaultCompression, gzip.BestCompression)
	}
}

// Register makes this the process's gzip compressor, in place of any other. If
// an option is invalid, it returns an error and changes nothing. Like gRPC's
// other registrations, it is only safe during init.
//
// The SetLevel function of grpc-go's gzip package panics once its compressor has
// been replaced; use [WithLevel] instead.
func Register(opts ...Option) error {
	c := config{level: defaultLevel}
	if err := compressor.Apply(&c, opts); err != nil {
		return err
	}
	encoding.RegisterCompressor(compressor.New(compressor.Format{Name: Name, NewEncoder: c.newEncoder, NewDecoder: newDecoder}))
	return nil
}

type encoder struct{ *gzip.Writer }

func (c config) newEncoder() (compressor.Encoder, error) {
	w, err := gzip.NewWriterLevel(nil, c.level)
	return encoder{w}, err
}

func (encoder) Footprint() int { return 1536 << 10 }

// A decoder reads members to the end of its source, so whatever follows the last
// is an error.
//
// It steps from one member to the next itself. Older versions of the library return
// io.EOF for a header that is cut inside its name or comment, and that would pass for
// the end of the message.
type decoder struct {
	library gzip.Reader
	src     *bufio.Reader
}

func newDecoder() (compressor.Decoder, error) { return new(decoder), nil }

func (d *decoder) Reset(src *bufio.Reader) error {
	d.src = src
	return d.startMember()
}

// startMember reads a header, and tells the library to stop at the end of that member.
func (d *decoder) startMember() error {
	err := d.library.Reset(d.src)
	d.library.Multistream(false)
	return compressor.MidStream(err)
}

func (d *decoder) Read(p []byte) (int, error) {
	for {
		n, err := d.library.Read(p)
		if err != io.EOF { //nolint:errorlint // a wrapped EOF is a failure, not the end
			return n, err
		}
		// The member is complete, and only here may the source end.
		if _, err := d.src.Peek(1); err != nil {
			return n, err
		}
		if err := d.startMember(); err != nil || n > 0 {
			return n, err
		}
	}
}

// Footprint allows for a header with the largest extra field.
func (*decoder) Footprint() int { return 192 << 10 }
