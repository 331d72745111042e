package compressor

import "errors"

var errWriterClosed = errors.New("rebuf/compress: write after Close")

// A writeState belongs to one writer, or to the idle list.
type writeState struct {
	encoder Encoder
	output  pieceWriter
}

// A writer is the handle of one outgoing message, for one goroutine at a time.
// The message ends at Close or at the first error, after which gRPC does not
// call Close. An abandoned writer's state is ordinary garbage.
type writer struct {
	owner *compressor
	state *writeState // nil once the message has ended
	err   error       // why it failed, if it did
}

func (w *writer) Write(p []byte) (int, error) {
	if w.state == nil {
		if w.err != nil {
			return 0, w.err
		}
		return 0, errWriterClosed
	}
	n, err := w.state.encoder.Write(p)
	if err != nil {
		w.end(err)
	}
	return n, w.err
}

// Close completes the message. Further calls only repeat its result.
func (w *writer) Close() error {
	if w.state != nil {
		err := w.state.encoder.Close()
		if err == nil {
			err = w.state.output.flush()
		}
		w.end(err)
	}
	return w.err
}

// end recycles the state, and records err, which may be nil.
func (w *writer) end(err error) {
	state := w.state
	w.state = nil
	if err != nil {
		w.err = w.owner.named(err)
	}
	state.output.reset(nil)
	w.owner.writing.Put(state, state.encoder.Footprint()+len(state.output.held))
}
