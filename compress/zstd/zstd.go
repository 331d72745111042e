// Package zstd is a gRPC compressor for Zstandard that recycles its state.
// Importing it registers nothing: call [Register].
//
// A frame declares how much history its decoder must keep, and a few bytes can
// declare gigabytes. This decoder refuses a window over [WithMaxWindow], and
// below that allocates history only as output fills it, so gRPC's receive limit
// bounds its memory too.
package zstd

import (
	"fmt"
	"math/bits"

	"github.com/klauspost/compress/zstd"
	"google.golang.org/grpc/encoding"

	"github.com/rebuf/rebuf/compress/internal/compressor"
)

// Name is the compressor's name on the wire, and for grpc.UseCompressor.
const Name = "zstd"

const (
	defaultLevel     = 3
	highestLevel     = 22
	defaultMaxWindow = 8 << 20
)

// An Option configures the compressor.
type Option func(*config) error

type config struct {
	level     int
	maxWindow int
}

// WithLevel sets the compression level on the zstd command's scale, from 1, the
// fastest, to 22, the smallest. The default is 3. Levels 1–2, 3–5, 6–9, 10–17
// and 18–22 each share one setting. With older versions of klauspost/compress, so do
// 10–22.
func WithLevel(level int) Option {
	return func(c *config) error {
		c.level = level
		return compressor.CheckLevel(Name, level, 1, highestLevel)
	}
}

// WithMaxWindow sets the largest window that a received frame may ask for: a
// power of two from 1 KiB to 512 MiB. Sent frames keep within it too. The default
// is 8 MiB, which admits the reference encoder's levels up to 19.
func WithMaxWindow(bytes int) Option {
	return func(c *config) error {
		if bytes < zstd.MinWindowSize || bytes > zstd.MaxWindowSize || bits.OnesCount(uint(bytes)) != 1 {
			return fmt.Errorf("rebuf/compress/zstd: window %d is not a power of two from 1 KiB to 512 MiB", bytes)
		}
		c.maxWindow = bytes
		return nil
	}
}

// Register makes this the process's zstd compressor, in place of any other. If
// an option is invalid, it returns an error and changes nothing. Like gRPC's
// other registrations, it is only safe during init.
func Register(opts ...Option) error {
	c := config{level: defaultLevel, maxWindow: defaultMaxWindow}
	if err := compressor.Apply(&c, opts); err != nil {
		return err
	}
	encoding.RegisterCompressor(compressor.New(compressor.Format{Name: Name, NewEncoder: c.newEncoder, NewDecoder: c.newDecoder}))
	return nil
}
