package rebufflight

import (
	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/flight"
	"github.com/apache/arrow-go/v18/arrow/ipc"

	"github.com/rebuf/rebuf"
)

// A Writer is a [flight.Writer] that copies each body once, into a Buffer that gRPC sends by
// reference. So a batch may be released or changed as soon as Write has returned.
type Writer struct {
	*ipc.Writer
	sink *sink
}

var _ flight.MetadataWriter = (*Writer)(nil)

// NewRecordWriter is [flight.NewRecordWriter] with Buffers from r, which a handler gets from
// [rebuf.RecyclerFrom]. The method need not be scoped. The caller closes the Writer.
//
// Each Buffer is released when Send returns. If something reads messages after that, such as
// an interceptor that resends them, pass a nil r: each body is then ordinary memory.
func NewRecordWriter(r *rebuf.Recycler, stream flight.DataStreamWriter, opts ...ipc.Option) *Writer {
	// R is a parameter because asking a client's stream for its context stops gRPC from
	// retrying the call.
	sink := &sink{recycler: r, stream: stream}
	return &Writer{Writer: ipc.NewWriterWithPayloadWriter(sink, opts...), sink: sink}
}

// SetFlightDescriptor attaches descriptor to the next schema, dictionary or batch that is sent.
func (w *Writer) SetFlightDescriptor(descriptor *flight.FlightDescriptor) {
	w.sink.descriptor = descriptor
}

// WriteWithAppMetadata is Write with app metadata. As with Arrow's writer, that also goes on
// any schema or dictionary that has to be sent first.
func (w *Writer) WriteWithAppMetadata(batch arrow.RecordBatch, appMetadata []byte) error {
	w.sink.appMetadata = appMetadata
	err := w.Write(batch)
	w.sink.appMetadata = nil
	return err
}

// WriteMetadata sends a message of app metadata alone. A record reader, Arrow's or this
// package's, takes one only as a stream's first message, so the peer should use Recv for it.
func (w *Writer) WriteMetadata(appMetadata []byte) error {
	return w.sink.stream.Send(&flight.FlightData{AppMetadata: appMetadata})
}
