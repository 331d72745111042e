package codec

import (
	"sync/atomic"

	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/mem"
)

// A client stream keeps what it has sent, in case it must retry, until that comes to more
// than its retry buffer or the server answers. It does so even if retries are off. A
// sender that waits for a Wrap's callback before it sends more would wait for ever, so
// wrapped bytes are copied for as long as they might be kept.

const (
	// DefaultRetryBuffer is gRPC's default for MaxRetryRPCBufferSize.
	DefaultRetryBuffer = 256 << 10
	// messageHeader is the prefix that gRPC adds to each message.
	messageHeader = 5
)

// ForStream returns a codec for one client stream, whose retry buffer has the given size.
func (e *Engine) ForStream(inner encoding.CodecV2, retryBuffer int) encoding.CodecV2 {
	c := &streamCodec{CodecV2: inner, engine: e}
	c.room.Store(int64(retryBuffer))
	return c
}

type streamCodec struct {
	encoding.CodecV2
	engine *Engine
	room   atomic.Int64 // what is left of the retry buffer
}

func (c *streamCodec) Marshal(v any) (mem.BufferSlice, error) {
	pieces, err := c.CodecV2.Marshal(v)
	if c.room.Load() < 0 {
		return pieces, err
	}
	left := c.room.Add(-int64(messageHeader + pieces.Len()))
	if left >= 0 {
		c.engine.copyWrapped(pieces)
	}
	return pieces, err
}

// copyWrapped replaces each piece that refers to a Wrap with a copy.
func (e *Engine) copyWrapped(pieces mem.BufferSlice) {
	for i, piece := range pieces {
		if data := piece.ReadOnlyData(); e.heap.IsWrapped(data) {
			pieces[i] = mem.Copy(data, e.heap)
			piece.Free()
		}
	}
}
