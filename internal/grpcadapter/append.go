package grpcadapter

import (
	"sync/atomic"

	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/mem"

	"github.com/rebuf/rebuf/internal/core"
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
	expected := int(c.expected.Load())
	return c.recycler.Coder().Append(expected+expected/8, func(dst []byte) ([]byte, error) {
		clear(dst[:cap(dst)]) // the application's code sees it
		data, err := c.marshal(dst, v)
		if err == nil {
			core.NoteEncoding(v, len(data)) // which is always a copy
			c.expected.Store(int64(max(len(data), expected-expected/8)))
		}
		return data, err
	})
}

// Unmarshal decodes a copy of data, which v may keep.
func (c *appendCodec) Unmarshal(data mem.BufferSlice, v any) error {
	return c.unmarshal(data.Materialize(), v)
}
