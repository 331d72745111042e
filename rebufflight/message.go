package rebufflight

import (
	"bytes"
	"errors"
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/arrow/flight"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/apache/arrow-go/v18/arrow/memory"
)

// maxPadding is how much of a body's declared length may be padding after its last buffer.
// Arrow's own reader does not miss that, so a peer may leave it out.
const maxPadding = 63

var (
	errNoHeader  = errors.New("rebufflight: a message has no IPC header")
	errBadHeader = errors.New("rebufflight: a message has a corrupt IPC header")
)

// A message is a FlightData in the form that Arrow decodes, or the reason why it has none.
type message struct {
	parsed *ipc.Message
	loan   *bodyLoan // nil if the body is a copy
	err    error
}

// newMessage converts the stream's latest data. The caller releases the result.
func (s *source) newMessage(data *flight.FlightData) message {
	header := memory.NewBufferBytes(bytes.Clone(data.DataHeader))
	kind, err := checkHeader(header, len(data.DataBody))
	if err != nil {
		return message{err: err}
	}
	// Dictionaries are copied. When a delta cannot be joined to one, Arrow releases it twice,
	// which would recycle it under a program that has retained it.
	//
	// Bodies are clipped, since Arrow checks a buffer's bounds against their capacity.
	if kind != ipc.MessageRecordBatch || !s.canKeep {
		body := memory.NewBufferBytes(slices.Clip(bytes.Clone(data.DataBody)))
		return message{parsed: ipc.NewMessage(header, body)}
	}
	loan := &bodyLoan{loan: s.scope.Keep(data)}
	body := memory.NewBufferWithAllocator(slices.Clip(data.DataBody), loan)
	defer body.Release() // the message has its own reference
	return message{parsed: ipc.NewMessage(header, body), loan: loan}
}

// checkHeader returns the type of a message, or an error if it cannot be decoded.
func checkHeader(header *memory.Buffer, bodyLen int) (_ ipc.MessageType, err error) {
	if header.Len() == 0 {
		return ipc.MessageNone, errNoHeader
	}
	defer func() {
		if recover() != nil { // FlatBuffers has no other way to report a bad offset
			err = errBadHeader
		}
	}()
	probe := ipc.NewMessage(header, memory.NewBufferBytes(nil))
	defer probe.Release()
	if probe.BodyLen() > int64(bodyLen)+maxPadding {
		return ipc.MessageNone, fmt.Errorf("rebufflight: a message is truncated: its body has %d of %d bytes",
			bodyLen, probe.BodyLen())
	}
	return probe.Type(), nil
}

// release gives up this reference to the body, and empties m. A batch has its own references.
func (m *message) release() {
	if m.parsed != nil {
		m.parsed.Release()
	}
	*m = message{}
}
