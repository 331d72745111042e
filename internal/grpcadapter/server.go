package grpcadapter

import (
	"context"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/rebuf/rebuf/internal/address"
	"github.com/rebuf/rebuf/internal/core"
	"github.com/rebuf/rebuf/internal/scope"
	"github.com/rebuf/rebuf/internal/table"
)

// A server holds a server's interceptors, which give its calls their scopes and their Recycler.
type server struct{ *core.Recycler }

var errExpired = status.Error(codes.Canceled, "rebuf: the handler was not run, since its call has ended and its "+
	"request has been recycled; an interceptor that runs a handler late must call Scope.Abandon first")

func (s server) interceptUnary(
	ctx context.Context, req any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler,
) (resp any, _ error) {
	ctx = s.Own(ctx)
	m := s.Methods[info.FullMethod]
	if m == nil {
		return handler(ctx, req)
	}
	run := new(scope.Run)
	scoped := run.Enter(ctx, m, s.Recycler)
	if table.Of(req) != nil && scope.RequestExpired(ctx, req) {
		handler = func(context.Context, any) (any, error) { return nil, errExpired }
	} else if scoped {
		s.LearnRequest(m, req)
		s.NoteBytesFields(m, req)
	}
	if !scoped {
		return handler(ctx, req)
	}
	waits, err := run.Handle(func() (err error) {
		resp, err = handler(run.Context(), req)
		return err
	})
	if err == nil && waits && table.Of(resp) != nil {
		return core.Respond(run.Call(), resp.(proto.Message)), nil
	}
	s.CountNextEncoding(resp, m)
	return resp, err
}

func (s server) interceptStream(
	srv any, outer grpc.ServerStream, info *grpc.StreamServerInfo, handler grpc.StreamHandler,
) error {
	ctx := outer.Context()
	if s.Survey != nil {
		// The unknown-service handler takes any name. It has no service, and streams both ways.
		beginSurvey(ctx, s.Recycler, srv != nil)
	}
	stream := &serverStream{ServerStream: outer, outerContext: address.Identify(ctx), ctx: s.Own(ctx)}
	stream.sender.recycler = s.Recycler
	// gRPC's writer points into its own stream, but knows nothing of an interceptor's wrapper of that.
	if t := grpc.ServerTransportStreamFromContext(ctx); t != nil && packageOf(t) == "google.golang.org/grpc/internal/transport" {
		stream.sender.anchor = address.Pointer(t)
	}
	_, stream.sender.covered = outer.(*serverStream)
	m := s.Methods[info.FullMethod]
	if m == nil {
		return handler(srv, stream)
	}
	run := new(scope.Run)
	if !run.Enter(ctx, m, s.Recycler) {
		return handler(srv, stream)
	}
	stream.ctx, stream.sender.scope, stream.sender.method = run.Context(), run.Scope(), m
	stream.receiver = run.NewReceiver(scope.StreamShape(info.IsClientStream))
	_, err := run.Handle(func() error { return handler(srv, stream) })
	return err
}

// A serverStream is any served stream. One that is not scoped may still send borrowed memory.
type serverStream struct {
	grpc.ServerStream
	ctx          context.Context
	outerContext address.Identity // of ctx's parent; not every context is comparable
	sender       sender
	receiver     scope.Receiver
}

// Context asks the outer stream each time, since an interceptor may add to its context as messages arrive.
func (s *serverStream) Context() context.Context {
	outer := s.ServerStream.Context()
	switch {
	case address.Identify(outer) == s.outerContext:
		return s.ctx
	case s.sender.scope != nil:
		outer = s.sender.scope.AddTo(outer)
	}
	return s.sender.recycler.Own(outer)
}

func (s *serverStream) SendMsg(m any) error { return s.sender.send(m, s.ServerStream.SendMsg) }

func (s *serverStream) RecvMsg(m any) error {
	return receive(s.sender.recycler, &s.receiver, m, s.ServerStream.RecvMsg)
}

// receive runs recv, which fills v, for a call on either side.
func receive(r *core.Recycler, call *scope.Receiver, v any, recv func(any) error) error {
	if call.Method != nil {
		return r.Receive(call, v, recv)
	}
	// The installed codec serves both sides, and so may r's. They must be told that this is no request of
	// a scoped method that takes the same type.
	if r.ExpectUnscoped(v) {
		defer r.Collect(v)
	}
	if other := installed.Load(); other != r && other.ExpectUnscoped(v) {
		defer other.Collect(v)
	}
	return recv(v)
}
