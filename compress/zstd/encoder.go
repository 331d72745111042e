package zstd

import (
	"github.com/klauspost/compress/zstd"

	"github.com/rebuf/rebuf/compress/internal/compressor"
)

// settings has, for each of the library's levels, the window to send with and
// the memory that an encoder holds besides its history. Only newer versions of the
// library have the last.
var settings = [...]struct{ window, tables int }{
	zstd.SpeedFastest:             {512 << 10, 2 << 20},
	zstd.SpeedDefault:             {512 << 10, 3 << 20},
	zstd.SpeedBetterCompression:   {2 << 20, 6 << 20},
	zstd.SpeedBestCompression:     {4 << 20, 36 << 20},
	zstd.SpeedBestCompression + 1: {4 << 20, 52 << 20},
}

type encoder struct {
	*zstd.Encoder
	footprint int
}

func (c config) newEncoder() (compressor.Encoder, error) {
	level := zstd.EncoderLevelFromZstd(c.level)
	window := min(settings[level].window, c.maxWindow)
	// A concurrency of 1 keeps the work on the caller's goroutine.
	e, err := zstd.NewWriter(nil, zstd.WithEncoderLevel(level), zstd.WithWindowSize(window), zstd.WithEncoderConcurrency(1))
	return &encoder{e, settings[level].tables + 2*window}, err
}

func (e *encoder) Footprint() int { return e.footprint }
