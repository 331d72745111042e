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
type server struct {
	*core.Recycler
	requests *requestTypes
}

func newServer(r *core.Recycler) server { return server{r, newRequestTypes(r)} }

var errExpired = status.Error(codes.Canceled, "rebuf: the handler was not run, since its call has ended and its "+
	"request has been recycled; an interceptor that runs a handler late must call Scope.Abandon first")

func (s server) interceptUnary(
	ctx context.Context, req any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler,
) (resp any, _ error) {
	ctx = s.Own(ctx)
	m := s.Methods()[info.FullMethod]
	if m == nil {
		return handler(ctx, req)
	}
	run := new(scope.Run)
	scoped := s.Enter(ctx, run, m)
	if table.Of(req) != nil && scope.RequestExpired(ctx, req) {
		handler = func(context.Context, any) (any, error) { return nil, errExpired }
	} else if scoped {
		s.requests.learn(m, req)
		core.NoteBytesFields(s.Heap(), m, req)
	}
	if !scoped {
		return handler(ctx, req)
	}
	waits, err := core.RunHandler(run, func() (err error) {
		resp, err = handler(run.Context(), req)
		return err
	})
	switch {
	case err != nil || table.Of(resp) == nil:
	case waits:
		resp = s.Respond(run.Call(), resp.(proto.Message))
	default:
		s.Sending(resp, &m.Method)
	}
	return resp, err
}

func (s server) interceptStream(
	srv any, stream grpc.ServerStream, info *grpc.StreamServerInfo, handler grpc.StreamHandler,
) error {
	if s.Survey() != nil {
		// The unknown-service handler takes any name. It has no service, and streams both ways.
		beginSurvey(stream.Context(), s.Recycler, srv != nil)
	}
	m := s.Methods()[info.FullMethod]
	if m == nil {
		unscoped := new(serverStream)
		unscoped.wrap(stream, s.Recycler)
		return handler(srv, unscoped)
	}
	scoped := new(scopedStream)
	scoped.wrap(stream, s.Recycler)
	if !s.Enter(scoped.ctx.Context, &scoped.run, m) {
		return handler(srv, &scoped.serverStream)
	}
	scoped.sender.scope, scoped.sender.method = scoped.run.Scope(), m
	scoped.messages = scoped.run.Scope().NewStream(m, info.IsClientStream)
	_, err := core.RunHandler(&scoped.run, func() error { return handler(srv, scoped) })
	return err
}

// A serverStream is any served stream. One that is not scoped may still send borrowed memory.
type serverStream struct {
	grpc.ServerStream
	ctx    core.OwnedContext
	sender sender
}

func (s *serverStream) wrap(stream grpc.ServerStream, r *core.Recycler) {
	s.ServerStream, s.sender.recycler = stream, r
	s.ctx = core.OwnedContext{Context: stream.Context(), Owner: r}
	switch stream.(type) {
	case *serverStream, *scopedStream:
		s.sender.covered = true
	}
}

// Context asks the outer stream each time, since an interceptor may add to its context as messages arrive.
func (s *serverStream) Context() context.Context {
	ctx := s.ServerStream.Context()
	// Not every context is comparable.
	if address.OfObject(ctx) == address.OfObject(s.ctx.Context) && address.OfType(ctx) == address.OfType(s.ctx.Context) {
		return &s.ctx
	}
	return &core.OwnedContext{Context: ctx, Owner: s.ctx.Owner}
}

func (s *serverStream) SendMsg(m any) error { return s.sender.send(m, s.ServerStream.SendMsg) }

func (s *serverStream) RecvMsg(m any) error {
	if r := s.sender.recycler; r.ExpectUnscoped(m) {
		defer r.Collect(m)
	}
	return s.ServerStream.RecvMsg(m)
}

// A scopedStream is a served stream with a scope.
type scopedStream struct {
	serverStream
	run      scope.Run
	messages scope.Stream
}

func (s *scopedStream) Context() context.Context {
	if ctx := s.serverStream.Context(); ctx != &s.ctx {
		return s.run.AddScope(ctx)
	}
	return s.run.Context()
}

func (s *scopedStream) RecvMsg(m any) error {
	borrows := s.messages.Await(m)
	recv := func() error { return s.ServerStream.RecvMsg(m) }
	return core.Receive(s.sender.recycler, s.sender.method, &s.messages, m, borrows, recv)
}
