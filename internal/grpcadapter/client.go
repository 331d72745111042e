package grpcadapter

import (
	"context"
	"io"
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

// prepare fills in a call's sender and its retries, and returns the options to pass on.
func (c *client) prepare(ctx context.Context, name string, opts []grpc.CallOption, s *sender) []grpc.CallOption {
	choice := readChoice(opts)
	s.retries.compressed, s.retries.room = choice.compressed, choice.retryBuffer
	if choice.static && c.Survey() != nil && !c.Heap().Off() { // a proxy passes on what its peer named
		c.Survey().Named(name, true)
	}
	s.recycler, s.scope = c.Recycler, scope.Carried(ctx)
	if !choice.leavesCodecOpen() {
		s.expectsOurs = choice.forcesOurs && !choice.unclear
		s.otherCodec = !s.expectsOurs
		return opts
	}
	s.expectsOurs = c.forceCodec != nil || installed.Load() != nil && isOursRegistered()
	if c.forceCodec == nil {
		return opts
	}
	// As a default call option, the codec would override a content subtype, and contradict the header.
	// Each call has its own slice, as a later interceptor may edit it in place.
	return append(append(make([]grpc.CallOption, 0, len(opts)+1), opts...), c.forceCodec)
}

func isOursRegistered() bool {
	_, ours := Registered().(*codec)
	return ours
}

func (c *client) interceptUnary(
	ctx context.Context, name string, req, reply any, conn *grpc.ClientConn,
	invoke grpc.UnaryInvoker, opts ...grpc.CallOption,
) error {
	s := sender{retries: &retries{shape: unaryCall}, reply: address.OfObject(reply)}
	s.covered = core.IsWatched(req, s.reply)
	opts = c.prepare(ctx, name, opts, &s)
	var lender scope.Lender
	s.method, lender = c.Admit(ctx, s.scope, name)
	return s.send(req, func(req any) error {
		if s.method == nil {
			return receiveUnscoped(c.Recycler, reply, func() error { return invoke(ctx, name, req, reply, conn, opts...) })
		}
		waiting, borrows := lender.AwaitReply(ctx, s.method, reply)
		return core.Receive(c.Recycler, s.method, waiting, reply, borrows, func() error {
			return invoke(ctx, name, req, reply, conn, opts...)
		})
	})
}

// receiveUnscoped runs recv, which fills reply. The installed codec serves both sides, and so may r's.
// They must be told that this is no request of a scoped method that takes the same type.
func receiveUnscoped(r *core.Recycler, reply any, recv func() error) error {
	if r.ExpectUnscoped(reply) {
		defer r.Collect(reply)
	}
	if other := installed.Load(); other != r && other.ExpectUnscoped(reply) {
		defer other.Collect(reply)
	}
	return recv()
}

func (c *client) interceptStream(
	ctx context.Context, desc *grpc.StreamDesc, conn *grpc.ClientConn, name string,
	open grpc.Streamer, opts ...grpc.CallOption,
) (grpc.ClientStream, error) {
	s := &clientStream{retries: retries{shape: oneRequest}, oneReply: !desc.ServerStreams}
	if desc.ClientStreams {
		s.retries.shape = manyRequests
	}
	s.sender.retries = &s.retries
	opts = c.prepare(ctx, name, opts, &s.sender)
	if c.Survey() != nil {
		ctx = context.WithValue(ctx, triedKey{c.Recycler}, new(atomic.Bool))
	}
	stream, err := open(ctx, desc, conn, name, opts...)
	if err != nil {
		return stream, err
	}
	s.ClientStream = stream
	_, s.sender.covered = stream.(*clientStream)
	var lender scope.Lender
	s.sender.method, lender = c.Admit(ctx, s.sender.scope, name)
	if s.sender.method != nil {
		s.messages = lender.OpenStream(s.sender.method, desc.ServerStreams)
	}
	return s, nil
}

type clientStream struct {
	grpc.ClientStream
	sender   sender
	retries  retries
	oneReply bool
	messages scope.Stream // set if the sender has a method
}

func (s *clientStream) SendMsg(m any) error { return s.sender.send(m, s.ClientStream.SendMsg) }

func (s *clientStream) RecvMsg(m any) error {
	err := s.receive(m)
	s.retries.commit()                             // by an answer, or by the end of the stream
	if err == io.EOF || err == nil && s.oneReply { //nolint:errorlint // a wrapped EOF is a failure
		s.retries.succeeded()
	}
	return err
}

func (s *clientStream) receive(m any) error {
	if s.sender.method == nil {
		return receiveUnscoped(s.sender.recycler, m, func() error { return s.ClientStream.RecvMsg(m) })
	}
	borrows := s.messages.Await(m)
	recv := func() error { return s.ClientStream.RecvMsg(m) }
	err := core.Receive(s.sender.recycler, s.sender.method, &s.messages, m, borrows, recv)
	if err != nil { // on a client, any error ends the stream
		s.messages.Finish()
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
