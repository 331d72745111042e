package grpcadapter

import (
	"bytes"
	"sync/atomic"

	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/mem"

	"github.com/rebuf/rebuf/internal/block"
	"github.com/rebuf/rebuf/internal/core"
	"github.com/rebuf/rebuf/internal/message"
)

// An appendCodec is an encoding.CodecV2 made of an application's functions.
type appendCodec struct {
	recycler  *core.Recycler
	name      string
	marshal   func(dst []byte, v any) ([]byte, error)
	unmarshal func(data []byte, v any) error
	// expected follows the largest recent encoding. A lost update is harmless.
	expected atomic.Int64
}

// AppendCodec returns a codec that encodes into r's buffers.
func AppendCodec(
	r *core.Recycler, name string, marshal func([]byte, any) ([]byte, error), unmarshal func([]byte, any) error,
) encoding.CodecV2 {
	return &appendCodec{recycler: r, name: name, marshal: marshal, unmarshal: unmarshal}
}

// Name returns the content subtype.
func (c *appendCodec) Name() string { return c.name }

// Marshal encodes v. The caller frees the result.
func (c *appendCodec) Marshal(v any) (mem.BufferSlice, error) {
	heap, expected := c.recycler.Heap(), int(c.expected.Load())
	buf := heap.Get(max(expected+expected/8, block.MinPiece))
	clear(*buf) // the application's code sees it
	data, err := c.marshal((*buf)[:0:len(*buf)], v)
	if err != nil {
		heap.Put(buf)
		return nil, err
	}
	core.NoteEncoding(v, len(data)) // which is always a copy
	c.expected.Store(int64(max(len(data), expected-expected/8)))
	if len(data) < block.MinPiece { // not worth a buffer while it waits to be sent
		data = bytes.Clone(data)
		heap.Put(buf)
		return message.Unpooled(data), nil
	}
	return c.recycler.Coder().Pooled(buf, data), nil
}

// Unmarshal decodes a copy of data, which v may keep.
func (c *appendCodec) Unmarshal(data mem.BufferSlice, v any) error {
	return c.unmarshal(data.Materialize(), v)
}
