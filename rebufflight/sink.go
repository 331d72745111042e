package rebufflight

import (
	"bytes"

	"github.com/apache/arrow-go/v18/arrow/flight"
	"github.com/apache/arrow-go/v18/arrow/ipc"

	"github.com/rebuf/rebuf"
)

// A sink sends what Arrow's encoder produces, one message for each payload.
type sink struct {
	recycler *rebuf.Recycler // may be nil
	stream   flight.DataStreamWriter

	appMetadata []byte                   // for each message of the current Write
	descriptor  *flight.FlightDescriptor // for the next message only
}

// Start implements ipc.PayloadWriter.
func (s *sink) Start() error { return nil }

// Close implements ipc.PayloadWriter. Ending the stream is left to its owner.
func (s *sink) Close() error { return nil }

// WritePayload implements ipc.PayloadWriter.
func (s *sink) WritePayload(payload ipc.Payload) error {
	var size byteCounter
	if err := payload.SerializeBody(&size); err != nil {
		return err
	}
	body := s.recycler.NewDirtyBuffer(int(size))
	defer body.Release() // gRPC holds its own reference
	// This writes the bytes that were just counted, padding included, so it leaves none dirty.
	if err := payload.SerializeBody(bytes.NewBuffer(body.Bytes()[:0])); err != nil {
		return err
	}
	header := payload.Meta()
	defer header.Release()
	data := &flight.FlightData{
		FlightDescriptor: s.descriptor,
		DataHeader:       header.Bytes(),
		AppMetadata:      s.appMetadata,
		DataBody:         body.Freeze(),
	}
	s.descriptor = nil
	return s.stream.Send(data)
}

// A byteCounter measures a body, whose length a Payload does not tell.
type byteCounter int

func (c *byteCounter) Write(p []byte) (int, error) {
	*c += byteCounter(len(p))
	return len(p), nil
}
