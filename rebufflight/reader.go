package rebufflight

import (
	"context"
	"fmt"

	"github.com/apache/arrow-go/v18/arrow/flight"
	"github.com/apache/arrow-go/v18/arrow/ipc"
)

// A DataStreamReader is the receiving side of a Flight call: a client's DoGet stream, a
// server's DoPut stream, or either end of DoExchange.
//
// A wrapper must return the call's context or a child of it, and must not read ahead: in a
// scoped call, a message expires when the next one is received.
type DataStreamReader interface {
	Recv() (*flight.FlightData, error)
	Context() context.Context
}

// A Reader is a [flight.Reader] whose batches borrow their memory. That is recycled when
// the batch, and each array or slice that was retained from it, has been released. Any
// goroutine may do that, even after the call has ended.
//
// Schemas, app metadata and descriptors are ordinary memory, and stay valid for good.
type Reader struct {
	*ipc.Reader
	source *source
}

var _ flight.MessageReader = (*Reader)(nil)

// NewRecordReader is [flight.NewRecordReader] for a method that may be scoped. The caller
// releases the Reader. It receives the first message, and returns io.EOF if there is none.
//
// Memory is recycled if the method is named in rebuf.WithScopes or rebuf.WithMessageScopes
// and, on a client, the call's context has a scope. Otherwise the collector takes it, and
// if that context has no Recycler either, each body costs one more copy than with Arrow's reader.
//
// Read only from peers that you trust. As in Arrow's own reader, Arrow's decoder allocates
// for the sizes that a message declares, such as a schema's number of fields or a compressed
// buffer's length, before it checks them. gRPC's receive limit does not bound that memory.
func NewRecordReader(stream DataStreamReader, opts ...ipc.Option) (*Reader, error) {
	source, err := openSource(stream)
	if err != nil {
		return nil, err
	}
	decoder, err := ipc.NewReaderFromMessageReader(source, opts...) // releases source, even if it fails
	if err != nil {
		return nil, fmt.Errorf("rebufflight: reading the schema: %w", err)
	}
	source.decoder = decoder
	return &Reader{Reader: decoder, source: source}, nil
}

// LatestAppMetadata returns the app metadata that came with the current batch.
func (r *Reader) LatestAppMetadata() []byte { return r.source.appMetadata }

// LatestFlightDescriptor returns the last descriptor that was received. It returns nil
// once the stream has ended.
func (r *Reader) LatestFlightDescriptor() *flight.FlightDescriptor { return r.source.descriptor }

// Chunk returns the current batch with its descriptor and app metadata. It does not retain
// the batch.
func (r *Reader) Chunk() flight.StreamChunk {
	return flight.StreamChunk{
		Data:        r.RecordBatch(),
		Desc:        r.LatestFlightDescriptor(),
		AppMetadata: r.LatestAppMetadata(),
	}
}
