package compressor

import (
	"bufio"
	"errors"
	"io"
)

// inputSize is small so that reads of whole blocks bypass the buffer.
const inputSize = 4 << 10

var errReaderClosed = errors.New("rebuf/compress: read after Close")

// A readState belongs to one reader, or to the idle list.
type readState struct {
	decoder Decoder
	input   *bufio.Reader
}

// A reader is the handle of one incoming message, for one goroutine at a time.
// The message ends at io.EOF, the first error or Close. An abandoned reader's
// state is ordinary garbage.
type reader struct {
	owner *compressor
	state *readState // nil once the message has ended
	err   error      // what Read returns from then on
}

func (r *reader) Read(p []byte) (int, error) {
	if r.state == nil || len(p) == 0 {
		return 0, r.err
	}
	n, err := r.state.decoder.Read(p)
	if err == nil {
		return n, nil
	}
	if err != io.EOF { //nolint:errorlint // a wrapped EOF is a failure, not the end
		err = r.owner.named(err)
	}
	return n, r.end(err)
}

// Close ends the message if it has not ended. It never fails.
func (r *reader) Close() error {
	if r.state != nil {
		_ = r.end(errReaderClosed)
	}
	return nil
}

// end recycles the state, and returns err, as Read does from now on.
func (r *reader) end(err error) error {
	state := r.state
	r.state, r.err = nil, err
	state.input.Reset(nil)
	r.owner.reading.Put(state, state.decoder.Footprint()+inputSize)
	return err
}
