package intercept

import (
	"context"

	"google.golang.org/grpc"
	"google.golang.org/grpc/encoding"

	"github.com/rebuf/rebuf/internal/adapter"
	"github.com/rebuf/rebuf/internal/codec"
	"github.com/rebuf/rebuf/internal/scope"
)

// A client holds a client connection's interceptors.
type client struct {
	*adapter.Config
	codec      encoding.CodecV2
	forceCodec grpc.CallOption // of codec
}

// DialOptions returns the options that count each call, choose its codec, and lend to it.
func DialOptions(c *adapter.Config) []grpc.DialOption {
	forced := c.Engine.Codec(codec.Client)
	cl := &client{c, forced, grpc.ForceCodecV2(forced)}
	unary, stream := cl.interceptUnary, cl.interceptStream
	if c.Survey != nil {
		unary, stream = cl.surveyUnary, cl.surveyStream
	}
	return []grpc.DialOption{grpc.WithChainUnaryInterceptor(unary), grpc.WithChainStreamInterceptor(stream)}
}

// A clientCall is what the interceptors decide before a call starts.
type clientCall struct {
	sender
	lender scope.Lender // set if the sender has a method
	opts   []grpc.CallOption
}

func (c *client) newCall(ctx context.Context, opts []grpc.CallOption, stream bool) clientCall {
	call := clientCall{sender: sender{engine: c.Engine, scope: scope.Carried(ctx)}}
	call.opts, call.otherCodec = c.chooseCodec(opts, stream)
	return call
}

func (c *client) interceptUnary(
	ctx context.Context, name string, req, reply any, conn *grpc.ClientConn,
	invoke grpc.UnaryInvoker, opts ...grpc.CallOption,
) error {
	call := c.newCall(ctx, opts, false)
	call.method, call.lender = c.Admit(ctx, call.scope, name)
	req = call.prepare(req)
	if call.method == nil {
		return invoke(ctx, name, req, reply, conn, call.opts...)
	}
	waiting, borrows := call.lender.AwaitReply(ctx, call.method, reply)
	return adapter.Receive(c.Engine, call.method, waiting, reply, borrows, func() error {
		return invoke(ctx, name, req, reply, conn, call.opts...)
	})
}

func (c *client) interceptStream(
	ctx context.Context, desc *grpc.StreamDesc, conn *grpc.ClientConn, name string,
	open grpc.Streamer, opts ...grpc.CallOption,
) (grpc.ClientStream, error) {
	call := c.newCall(ctx, opts, true)
	stream, err := open(ctx, desc, conn, name, call.opts...)
	if err != nil || call.scope == nil && len(c.Methods) == 0 {
		return stream, err
	}
	call.method, call.lender = c.Admit(ctx, call.scope, name)
	wrapper := &clientStream{ClientStream: stream, sender: call.sender}
	if call.method != nil {
		wrapper.messages = call.lender.OpenStream(call.method, desc.ServerStreams)
	}
	return wrapper, nil
}

type clientStream struct {
	grpc.ClientStream
	sender   sender
	messages scope.Stream // set if the sender has a method
}

func (s *clientStream) SendMsg(m any) error { return s.ClientStream.SendMsg(s.sender.prepare(m)) }

func (s *clientStream) RecvMsg(m any) error {
	if s.sender.method == nil {
		return s.ClientStream.RecvMsg(m)
	}
	borrows := s.messages.Await(m)
	recv := func() error { return s.ClientStream.RecvMsg(m) }
	err := adapter.Receive(s.sender.engine, s.sender.method, &s.messages, m, borrows, recv)
	if err != nil { // on a client, any error ends the stream
		s.messages.Finish()
	}
	return err
}
