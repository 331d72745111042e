package rebufconnect

import (
	"bytes"
	"context"
	"io"

	"connectrpc.com/connect/v2"
	"connectrpc.com/connect/v2/connectproto"

	"github.com/rebuf/rebuf"
	"github.com/rebuf/rebuf/internal/adapter"
	"github.com/rebuf/rebuf/internal/codec"
)

// A binaryCodec leaves to Connect's own all that it cannot do better: stable encodings, error
// details, foreign types, and everything while recycling is off.
//
// It ignores its context. On a server that is the HTTP request's, from before any interceptor,
// so a message finds its scope by its address, as under grpc-go.
type binaryCodec struct {
	*connectproto.BinaryCodec
	copier codec.Copier
}

func newCodec(r *rebuf.Recycler) connect.Codec {
	stock := connectproto.NewBinaryCodec()
	if r == nil || adapter.ConfigOf(r).WithoutCodec {
		return stock
	}
	return binaryCodec{stock, adapter.ConfigOf(r).Engine.Copier()}
}

func (c binaryCodec) MarshalWrite(ctx context.Context, dst io.Writer, msg any) error {
	if buffer, ok := dst.(*bytes.Buffer); ok {
		handled, err := c.copier.Encode(buffer, msg)
		if handled {
			return err
		}
	}
	return c.BinaryCodec.MarshalWrite(ctx, dst, msg)
}

func (c binaryCodec) UnmarshalRead(ctx context.Context, src io.Reader, msg any) error {
	if buffer, ok := src.(*bytes.Buffer); ok {
		handled, err := c.copier.Decode(buffer, msg)
		if handled {
			return err
		}
	}
	return c.BinaryCodec.UnmarshalRead(ctx, src, msg)
}
