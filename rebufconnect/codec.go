package rebufconnect

import (
	"bytes"
	"context"
	"io"

	"connectrpc.com/connect/v2"
	"connectrpc.com/connect/v2/connectproto"
	"google.golang.org/protobuf/proto"

	"github.com/rebuf/rebuf"
	"github.com/rebuf/rebuf/internal/core"
	"github.com/rebuf/rebuf/internal/message"
	"github.com/rebuf/rebuf/internal/table"
)

// A binaryCodec leaves to Connect's own all that it cannot do better: stable encodings, error
// details, foreign types, and everything while recycling is off.
//
// It ignores its context. On a server that is the HTTP request's, from before any interceptor,
// so a message finds its scope by its address, as under grpc-go.
type binaryCodec struct {
	*connectproto.BinaryCodec
	recycler *core.Recycler
}

func newCodec(r *rebuf.Recycler) connect.Codec {
	stock, recycler := connectproto.NewBinaryCodec(), (*core.Handle)(r).Open()
	if r == nil || recycler.Settings.WithoutCodec {
		return stock
	}
	return binaryCodec{stock, recycler}
}

// typeOf returns nil if msg is for Connect's own codec.
func (c binaryCodec) typeOf(msg any) *table.Type {
	t := c.recycler.TypeOf(msg)
	if t == nil {
		c.recycler.Delegated.Add(1)
	}
	return t
}

func (c binaryCodec) MarshalWrite(ctx context.Context, dst io.Writer, msg any) error {
	var e *table.Encoder
	buffer, isBuffer := dst.(*bytes.Buffer)
	if t := c.typeOf(msg); t != nil && isBuffer {
		e = t.Encode(msg.(proto.Message), c.recycler.Heap, table.EncodeOptions{})
	}
	if e == nil {
		return c.BinaryCodec.MarshalWrite(ctx, dst, msg)
	}
	defer e.Release()
	buffer.Grow(e.Size)
	for _, run := range e.Runs {
		buffer.Write(run)
	}
	if method := c.recycler.SenderOf(msg); method != nil {
		method.Copied.Add(e.Size)
	}
	return nil
}

func (c binaryCodec) UnmarshalRead(ctx context.Context, src io.Reader, msg any) error {
	if buffer, ok := src.(*bytes.Buffer); ok {
		if t := c.typeOf(msg); t != nil {
			return c.recycler.Decode(message.Unpooled(buffer.Next(buffer.Len())), msg.(proto.Message), t, false)
		}
	}
	return c.BinaryCodec.UnmarshalRead(ctx, src, msg)
}
