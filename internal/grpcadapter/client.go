package grpcadapter

import (
	"context"
	"io"
	"reflect"
	"runtime"
	"sync/atomic"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"

	"github.com/rebuf/rebuf/internal/address"
	"github.com/rebuf/rebuf/internal/core"
	"github.com/rebuf/rebuf/internal/scope"
)

// A client holds a client connection's interceptors.
type client struct {
	*core.Recycler
	forceCodec grpc.CallOption // nil unless the options force the Recycler's codec
}

// prepare fills in a call's sender and its retries, and returns the options to pass on. Unless rebuf's
// interceptor is the innermost, a later one may yet name another codec or a compressor.
func (c *client) prepare(ctx context.Context, name string, opts []grpc.CallOption, s *sender, innermost bool) []grpc.CallOption {
	choice := readChoice(opts)
	s.retries.compressed, s.retries.room = choice.compressed || !innermost, choice.retryBuffer
	if choice.static && c.Survey != nil && !c.Heap.Off() { // a proxy passes on what its peer named
		c.Survey.Method(name, true)
	}
	s.recycler, s.scope = c.Recycler, scope.Carried(ctx)
	if !choice.leavesCodecOpen() {
		s.otherCodec = !choice.forcesOurs || choice.unclear
		s.expectsOurs = innermost && !s.otherCodec
		return opts
	}
	if c.forceCodec == nil {
		_, registered := Registered().(*codec)
		s.expectsOurs = innermost && registered
		return opts
	}
	s.expectsOurs = innermost
	// As a default call option, the codec would override a content subtype, and contradict the header.
	// Each call has its own slice, as a later interceptor may edit it in place.
	return append(append(make([]grpc.CallOption, 0, len(opts)+1), opts...), c.forceCodec)
}

// isGRPCs reports whether what follows an interceptor is gRPC itself, and not another interceptor.
func isGRPCs[F grpc.UnaryInvoker | grpc.Streamer](next F) bool {
	name := runtime.FuncForPC(reflect.ValueOf(next).Pointer()).Name()
	return name == "google.golang.org/grpc.invoke" || name == "google.golang.org/grpc.newClientStream"
}

func (c *client) interceptUnary(
	ctx context.Context, name string, req, reply any, conn *grpc.ClientConn,
	invoke grpc.UnaryInvoker, opts ...grpc.CallOption,
) error {
	s := sender{retries: &retries{shape: scope.Unary}, reply: address.OfObject(reply)}
	s.covered = core.IsWatched(req, s.reply)
	opts = c.prepare(ctx, name, opts, &s, isGRPCs(invoke))
	receiver := c.Admit(ctx, s.scope, name, scope.Unary)
	s.method = receiver.Method
	return s.send(req, func(req any) error {
		return receive(c.Recycler, &receiver, reply, func(any) error { return invoke(ctx, name, req, reply, conn, opts...) })
	})
}

func (c *client) interceptStream(
	ctx context.Context, desc *grpc.StreamDesc, conn *grpc.ClientConn, name string,
	open grpc.Streamer, opts ...grpc.CallOption,
) (grpc.ClientStream, error) {
	s := &clientStream{retries: retries{shape: scope.StreamShape(desc.ClientStreams)}, oneReply: !desc.ServerStreams}
	s.sender.retries = &s.retries
	opts = c.prepare(ctx, name, opts, &s.sender, isGRPCs(open))
	if c.Survey != nil {
		ctx = context.WithValue(ctx, triedKey{c.Recycler}, new(atomic.Bool))
	}
	stream, err := open(ctx, desc, conn, name, opts...)
	if err != nil {
		return stream, err
	}
	s.ClientStream = stream
	_, s.sender.covered = stream.(*clientStream)
	s.receiver = c.Admit(ctx, s.sender.scope, name, scope.StreamShape(desc.ServerStreams))
	s.sender.method = s.receiver.Method
	return s, nil
}

type clientStream struct {
	grpc.ClientStream
	sender   sender
	retries  retries
	oneReply bool
	receiver scope.Receiver
}

func (s *clientStream) SendMsg(m any) error { return s.sender.send(m, s.ClientStream.SendMsg) }

func (s *clientStream) RecvMsg(m any) error {
	err := receive(s.sender.recycler, &s.receiver, m, s.ClientStream.RecvMsg)
	s.retries.commit()                             // by an answer, or by the end of the stream
	if err == io.EOF || err == nil && s.oneReply { //nolint:errorlint // a wrapped EOF is a failure
		s.retries.succeeded()
	}
	return err
}

// Header and Context commit gRPC's stream.
func (s *clientStream) Header() (metadata.MD, error) {
	defer s.retries.commit()
	return s.ClientStream.Header()
}

func (s *clientStream) Context() context.Context {
	defer s.retries.commit()
	return s.ClientStream.Context()
}
