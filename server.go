package rebuf

import (
	"context"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"github.com/rebuf/rebuf/internal/codec"
)

// A server holds the interceptors of ServerOptions.
type server struct {
	*Recycler
	// endsByStats means that a callEnder ends unary scopes.
	endsByStats bool
}

func (r *Recycler) serverScopeOptions() []grpc.ServerOption {
	for _, m := range r.scoped {
		if request, ok := m.unaryRequest(); ok {
			r.engine.LendRequests(request)
		}
	}
	s := &server{r, r.withoutCodec || logsResponseLate}
	opts := []grpc.ServerOption{grpc.ChainUnaryInterceptor(s.interceptUnary), grpc.ChainStreamInterceptor(s.interceptStream)}
	if s.endsByStats {
		opts = append(opts, grpc.StatsHandler(callEnder{r}))
	}
	return opts
}

func (c *scopeContext) serve(ctx context.Context, r *Recycler) {
	c.Context, c.scope.served, c.scope.heap = ctx, ctx, r.heap
}

func (s *server) interceptUnary(ctx context.Context, req any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (any, error) {
	m := s.scopedMethod(info.FullMethod)
	request := s.engine.CollectRequest(req, m != nil)
	if m == nil {
		request.Abandon()
		return handler(ctx, req)
	}
	call := new(unaryCall)
	call.serve(ctx, s.Recycler)
	call.scope.adopt(&request)

	awaited := false
	defer func() { // on a panic too
		if !awaited && call.scope.end() {
			call.scope.Abandon()
		}
	}()
	resp, err := handler(&call.scopeContext, req)
	if err != nil || ctx.Err() != nil || !call.scope.end() || !s.engine.Native(resp) {
		return resp, err
	}
	message := resp.(proto.Message)
	if !message.ProtoReflect().IsValid() || s.endsByStats && !call.endByStats() {
		return resp, nil
	}
	// The codec knows a response by its address alone, and other calls may be
	// returning the same one.
	message = codec.ShallowCopy(message)
	s.engine.Await(message, call)
	awaited = true
	return message, nil
}

func (s *server) interceptStream(srv any, stream grpc.ServerStream, info *grpc.StreamServerInfo, handler grpc.StreamHandler) error {
	if s.scopedMethod(info.FullMethod) == nil {
		return handler(srv, stream)
	}
	ctx := stream.Context()
	wrapper := &serverStream{ServerStream: stream}
	wrapper.ctx.serve(ctx, s.Recycler)
	scope := &wrapper.ctx.scope
	wrapper.scoped = scopedStream{engine: s.engine, scope: scope, lends: info.IsClientStream}

	defer func() { // on a panic too
		if scope.end() {
			scope.Abandon()
		}
	}()
	err := handler(srv, wrapper)
	if err == nil && ctx.Err() == nil {
		scope.recycle()
	}
	return err
}

type serverStream struct {
	grpc.ServerStream
	ctx    scopeContext
	scoped scopedStream
}

func (s *serverStream) Context() context.Context { return &s.ctx }

func (s *serverStream) RecvMsg(m any) error { return s.scoped.receive(s.ServerStream, m) }

func (s *serverStream) SendMsg(m any) error {
	s.scoped.sending(m)
	return s.ServerStream.SendMsg(m)
}

// A contextStream is gRPC's own stream, as opposed to an interceptor's stand-in.
type contextStream interface {
	grpc.ServerTransportStream
	// Context is done once the status is written or the call is cancelled.
	Context() context.Context
}

func transportStream(ctx context.Context) contextStream {
	stream, _ := grpc.ServerTransportStreamFromContext(ctx).(contextStream)
	return stream
}
