// Package compressor turns a format's encoder and decoder into a gRPC
// compressor that recycles them.
//
// A message never holds an encoder or a decoder directly. It holds a small
// handle, which is not recycled, and which forgets the state in the same step
// that gives it back. So a handle that is used after its message has ended
// cannot reach the state of another.
package compressor

import (
	"bufio"
	"errors"
	"fmt"
	"io"

	"google.golang.org/grpc/encoding"

	"github.com/rebuf/rebuf/internal/idle"
)

// An Encoder compresses one message at a time. Close ends the message.
type Encoder interface {
	io.WriteCloser
	// Reset starts a message, however the last one ended.
	Reset(dst io.Writer)
	// Footprint returns an upper estimate of the bytes that the Encoder holds.
	Footprint() int
}

// A Decoder decompresses one message at a time. Read returns io.EOF only at the
// end of the source, because gRPC recycles no input that is left unread.
type Decoder interface {
	io.Reader
	// Reset starts a message, however the last one ended.
	Reset(src *bufio.Reader) error
	// Footprint returns an upper estimate of the bytes that the Decoder holds.
	Footprint() int
}

// A Format is a wire name and the means to make its state.
type Format struct {
	Name       string
	NewEncoder func() (Encoder, error)
	NewDecoder func() (Decoder, error)
}

// New returns a compressor for the format, which is safe for concurrent use.
func New(format Format) encoding.Compressor {
	return &compressor{format: format, writing: newIdleList[writeState](), reading: newIdleList[readState]()}
}

type compressor struct {
	format  Format
	writing *idle.List[writeState]
	reading *idle.List[readState]
}

func (c *compressor) Name() string { return c.format.Name }

func (c *compressor) Compress(dst io.Writer) (io.WriteCloser, error) {
	state := c.writing.Take()
	if state == nil {
		encoder, err := c.format.NewEncoder()
		if err != nil {
			return nil, c.named(err)
		}
		state = &writeState{encoder: encoder}
	}
	state.output.reset(dst)
	state.encoder.Reset(&state.output)
	return &writer{owner: c, state: state}, nil
}

func (c *compressor) Decompress(src io.Reader) (io.Reader, error) {
	state := c.reading.Take()
	if state == nil {
		decoder, err := c.format.NewDecoder()
		if err != nil {
			return nil, c.named(err)
		}
		state = &readState{decoder: decoder, input: bufio.NewReaderSize(nil, inputSize)}
	}
	state.input.Reset(src)
	r := &reader{owner: c, state: state}
	if err := state.decoder.Reset(state.input); err != nil {
		return nil, r.end(c.named(MidStream(err)))
	}
	return r, nil
}

// named says which format failed, since gRPC's status does not.
func (c *compressor) named(err error) error {
	return fmt.Errorf("rebuf/compress/%s: %w", c.format.Name, err)
}

// MidStream returns err as it applies where more input is due: there, io.EOF
// means truncation.
func MidStream(err error) error {
	if errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	}
	return err
}

// Apply runs the options on config, and stops at the first that fails.
func Apply[Config any, Option ~func(*Config) error](config *Config, opts []Option) error {
	for _, opt := range opts {
		if err := opt(config); err != nil {
			return err
		}
	}
	return nil
}

// CheckLevel returns an error unless level is within the named format's range.
func CheckLevel(name string, level, lowest, highest int) error {
	if level < lowest || level > highest {
		return fmt.Errorf("rebuf/compress/%s: level %d is not between %d and %d", name, level, lowest, highest)
	}
	return nil
}
