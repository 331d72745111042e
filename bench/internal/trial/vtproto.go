package trial

import (
	"context"
	"fmt"

	"google.golang.org/grpc/mem"

	"github.com/rebuf/rebuf/bench/internal/benchpb"
)

// vtprotoStyle uses vtprotobuf's message pool, whose messages keep their
// payload's capacity. It makes no payload garbage in either direction.
type vtprotoStyle struct {
	protoReceiver
}

func (vtprotoStyle) newComposer() composer { return new(refillingComposer) }
func (vtprotoStyle) blank() message        { return benchpb.MessageFromVTPool() }
func (vtprotoStyle) discard(msg message)   { msg.(*benchpb.Message).ReturnToVTPool() }

func (vtprotoStyle) respond(_ context.Context, s stamp, d draft) message {
	msg := benchpb.MessageFromVTPool()
	return pooledResponse{fill(msg, s, resize(msg.Payload, d.size()), d)}
}

// A pooledResponse asks the codec to return a message to its pool once it is
// encoded, which happens after the handler has returned.
type pooledResponse struct {
	msg *benchpb.Message
}

// vtprotoCodec runs vtprotobuf's generated code on pooled buffers.
type vtprotoCodec struct {
	pool mem.BufferPool
}

func (vtprotoCodec) Name() string { return "proto" }

func (c vtprotoCodec) Marshal(v any) (mem.BufferSlice, error) {
	switch v := v.(type) {
	case *benchpb.Message:
		return c.marshal(v)
	case pooledResponse:
		defer v.msg.ReturnToVTPool()
		return c.marshal(v.msg)
	}
	return nil, fmt.Errorf("the vtproto codec cannot encode a %T", v)
}

func (c vtprotoCodec) marshal(msg *benchpb.Message) (mem.BufferSlice, error) {
	size := msg.SizeVT()
	if mem.IsBelowBufferPoolingThreshold(size) {
		encoded, err := msg.MarshalVT()
		return mem.BufferSlice{mem.SliceBuffer(encoded)}, err
	}
	buf := c.pool.Get(size)
	if _, err := msg.MarshalToSizedBufferVT(*buf); err != nil {
		c.pool.Put(buf)
		return nil, err
	}
	return mem.BufferSlice{mem.NewBuffer(buf, c.pool)}, nil
}

func (c vtprotoCodec) Unmarshal(data mem.BufferSlice, v any) error {
	msg, ok := v.(*benchpb.Message)
	if !ok {
		return fmt.Errorf("the vtproto codec cannot decode into a %T", v)
	}
	flat := data.MaterializeToBuffer(c.pool)
	defer flat.Free()
	msg.ResetVT()
	return msg.UnmarshalVT(flat.ReadOnlyData())
}
