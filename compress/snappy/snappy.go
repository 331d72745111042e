// Package snappy is a gRPC compressor for the Snappy framing format that
// recycles its state. Importing it registers nothing: call [Register].
//
// The format has no end marker, so a stream that is cut exactly between two
// chunks is a valid, shorter one. On the wire, gRPC's own length prefix catches
// that. A cut anywhere else is an error.
package snappy

import (
	"github.com/klauspost/compress/s2"
	"google.golang.org/grpc/encoding"

	"github.com/rebuf/rebuf/compress/internal/compressor"
)

// Name is the compressor's name on the wire, and for grpc.UseCompressor.
const Name = "snappy"

// A blockEncoder compresses src into dst, and returns the part that it used.
type blockEncoder func(dst, src []byte) []byte

// levels has the block encoder of each level, from 1 up.
var levels = [...]blockEncoder{s2.EncodeSnappy, s2.EncodeSnappyBetter, s2.EncodeSnappyBest}

// An Option configures the compressor.
type Option func(*config) error

type config struct{ level int }

// WithLevel sets the compression level, from 1, the default and the fastest, to
// 3, the smallest. Any Snappy decoder reads them all.
func WithLevel(level int) Option {
	return func(c *config) error {
		c.level = level
		return compressor.CheckLevel(Name, level, 1, len(levels))
	}
}

// Register makes this the process's snappy compressor, in place of any other. If
// an option is invalid, it returns an error and changes nothing. Like gRPC's
// other registrations, it is only safe during init.
func Register(opts ...Option) error {
	c := config{level: 1}
	if err := compressor.Apply(&c, opts); err != nil {
		return err
	}
	encoding.RegisterCompressor(compressor.New(compressor.Format{Name: Name, NewEncoder: c.newEncoder, NewDecoder: newDecoder}))
	return nil
}
