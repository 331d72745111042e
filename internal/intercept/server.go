package intercept

import (
	"context"

	"google.golang.org/grpc"

	"github.com/rebuf/rebuf/internal/adapter"
	"github.com/rebuf/rebuf/internal/scope"
)

// A server holds a server's interceptors.
type server struct {
	*adapter.Config
	requests *requestTypes
}

// ServerOptions returns the options that count a server's calls, and give them their scopes
// and their Recycler.
func ServerOptions(c *adapter.Config) (opts []grpc.ServerOption) {
	if c.Survey == nil && len(c.Methods) == 0 {
		return ownerOptions(c)
	}
	unary, stream := passUnary, passStream
	if len(c.Methods) > 0 {
		s := server{c, newRequestTypes(c)}
		opts = append(opts, grpc.StatsHandler(newCallTracker(s)))
		unary, stream = s.interceptUnary, s.interceptStream
	}
	if c.Survey != nil {
		s := &surveyor{c, unary, stream}
		unary, stream = s.serveUnary, s.serveStream
	}
	return append(opts, grpc.ChainUnaryInterceptor(unary), grpc.ChainStreamInterceptor(stream))
}

func (s server) interceptUnary(
	ctx context.Context, req any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler,
) (resp any, _ error) {
	ctx = s.Own(ctx)
	m := s.Methods[info.FullMethod]
	if m == nil {
		return handler(ctx, req)
	}
	run := new(scope.Run)
	if !s.Enter(ctx, run, m) {
		return handler(ctx, req)
	}
	s.requests.learn(m, req)
	adapter.NoteBytesFields(s.Heap, m, req)
	waits, err := adapter.RunHandler(run, func() (err error) {
		resp, err = handler(run.Context(), req)
		return err
	})
	switch {
	case err != nil || !s.Engine.Native(resp):
	case waits:
		resp = s.respond(run.Call(), resp)
	default:
		s.Engine.Sending(resp, &m.Method)
	}
	return resp, err
}

// respond returns the response to pass on, whose encoding call will hear of.
func (s server) respond(call *scope.Call, resp any) any {
	// The codec knows a response by its address alone, and other calls may be
	// returning the same one. An interceptor of ours further in may have seen to that.
	if !call.IsResponse(resp) {
		resp = s.Engine.ShallowCopy(resp)
	}
	s.Engine.ExpectResponse(resp, call)
	call.Respond(resp, s.Engine)
	return resp
}

func (s server) interceptStream(
	srv any, stream grpc.ServerStream, info *grpc.StreamServerInfo, handler grpc.StreamHandler,
) error {
	stream = ownStream(s.Config, stream)
	unscoped := sendingStream{stream, sender{engine: s.Engine}}
	m := s.Methods[info.FullMethod]
	if m == nil {
		return handler(srv, &unscoped)
	}
	scoped := &serverStream{sendingStream: unscoped}
	if !s.Enter(stream.Context(), &scoped.run, m) {
		return handler(srv, &scoped.sendingStream)
	}
	scoped.sender.scope, scoped.sender.method = scoped.run.Scope(), m
	scoped.messages = scoped.run.Scope().NewStream(m, info.IsClientStream)
	_, err := adapter.RunHandler(&scoped.run, func() error { return handler(srv, scoped) })
	return err
}

// A sendingStream is any served stream. One that is not scoped may still be given
// another call's response to send.
type sendingStream struct {
	grpc.ServerStream
	sender sender
}

func (s *sendingStream) SendMsg(m any) error { return s.ServerStream.SendMsg(s.sender.prepare(m)) }

// A serverStream is a served stream with a scope.
type serverStream struct {
	sendingStream
	run      scope.Run
	messages scope.Stream
}

func (s *serverStream) Context() context.Context { return s.run.Context() }

func (s *serverStream) RecvMsg(m any) error {
	borrows := s.messages.Await(m)
	recv := func() error { return s.ServerStream.RecvMsg(m) }
	return adapter.Receive(s.sender.engine, s.sender.method, &s.messages, m, borrows, recv)
}
