package rebufflight

import (
	"bytes"
	"sync/atomic"

	"github.com/apache/arrow-go/v18/arrow/flight"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"google.golang.org/protobuf/proto"

	"github.com/rebuf/rebuf"
)

// A source feeds a stream's messages to Arrow's decoder. Nothing that it hands out expires
// with the next Recv: a batch's body is kept by a Loan, and the rest is copied.
type source struct {
	stream  DataStreamReader
	decoder *ipc.Reader // nil until it has been made
	refs    atomic.Int64

	scope *rebuf.Scope
	// canKeep is false if the stream's context shows no sign of rebuf. An interceptor may
	// have replaced that context, so messages may be borrowed from a scope that is out of reach.
	canKeep bool

	// current is the source's reference to the latest message, if any.
	current message
	// undelivered means that the decoder has yet to ask for current.
	undelivered bool

	appMetadata []byte
	descriptor  *flight.FlightDescriptor
}

// openSource receives the first message, so that its descriptor is known even if the schema
// comes later. The caller releases the source.
func openSource(stream DataStreamReader) (*source, error) {
	data, err := stream.Recv()
	if err != nil {
		return nil, err
	}
	ctx := stream.Context() // only now, because it stops gRPC from retrying a client's call
	s := &source{stream: stream, scope: rebuf.ScopeFrom(ctx)}
	s.canKeep = s.scope != nil || rebuf.RecyclerFrom(ctx) != nil
	s.refs.Store(1)
	s.copyLabels(data)
	if len(data.DataHeader) > 0 {
		s.current = s.newMessage(data)
		s.undelivered = true
	}
	return s, nil
}

// Message implements ipc.MessageReader. The result is valid until the next call.
func (s *source) Message() (*ipc.Message, error) {
	if s.undelivered {
		s.undelivered = false
		return s.current.parsed, s.current.err
	}
	s.current.release() // before a Recv that may wait for hours
	data, err := s.stream.Recv()
	if err != nil {
		s.appMetadata, s.descriptor = nil, nil
		return nil, err
	}
	s.copyLabels(data)
	s.current = s.newMessage(data)
	return s.current.parsed, s.current.err
}

// copyLabels copies what has no reference count to say when the program has finished with it.
func (s *source) copyLabels(data *flight.FlightData) {
	s.appMetadata = bytes.Clone(data.AppMetadata)
	if data.FlightDescriptor != nil {
		s.descriptor = proto.CloneOf(data.FlightDescriptor)
	}
}

// Retain implements ipc.MessageReader.
func (s *source) Retain() { s.refs.Add(1) }

// Release implements ipc.MessageReader.
func (s *source) Release() {
	if s.refs.Add(-1) != 0 {
		return
	}
	// A decoder stops at its first error, so the current message yielded no batch. Arrow
	// loses the references that it had taken by then, and would never end the Loan.
	if s.decoder != nil && s.decoder.Err() != nil {
		s.current.loan.end()
	}
	s.current.release()
}
