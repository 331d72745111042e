package rebuf

import (
	"context"
	"path"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"
)

// A server holds the interceptors of ServerOptions.
type server struct {
	*Recycler
	// endsByStats means that a callEnder ends unary scopes.
	endsByStats bool
}

func (r *Recycler) serverScopeOptions() []grpc.ServerOption {
	for _, m := range r.scoped {
		servedScopes.Store(path.Base(m.Name), true)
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

// serve makes c the context of a call of m.
func (c *scopeContext) serve(ctx context.Context, r *Recycler, m *method) {
	c.Context, c.scope.served, c.scope.method, c.scope.heap = ctx, ctx, &m.Method, r.heap
	c.scope.calls.add(m)
}

// judge returns what is to become of the memory of a handler that has returned.
// After an error or a cancellation, its goroutines may well be running still.
func judge(ctx context.Context, err error) outcome {
	switch {
	case ctx.Err() != nil:
		return canceled
	case err != nil:
		return failed
	}
	return recycled
}

func (s *server) interceptUnary(ctx context.Context, req any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (any, error) {
	m := s.beginCall(info.FullMethod)
	request := s.engine.CollectRequest(req, m != nil)
	if m == nil {
		request.Abandon()
		return handler(ctx, req)
	}
	call := new(unaryCall)
	call.serve(ctx, s.Recycler, m)
	call.scope.unary = true
	request.LiftedFor(&m.Method)
	call.scope.adopt(&request)

	verdict := failed // if the handler panics
	defer func() {
		if verdict != recycled {
			call.scope.fail(verdict)
		}
	}()
	resp, err := handler(&call.scopeContext, req)
	if verdict = judge(ctx, err); verdict != recycled {
		return resp, err
	}
	switch holding, native := call.scope.end(), s.engine.Native(resp); {
	case !holding:
		call.scope.recycle()
		if native {
			s.engine.Sending(resp, &m.Method)
		}
	case !native || s.endsByStats && !call.endByStats():
		verdict = otherCodec
	default:
		// The codec knows a response by its address alone, and other calls may
		// be returning the same one.
		own := s.engine.ShallowCopy(resp.(proto.Message))
		s.engine.Responding(own, call)
		return own, nil
	}
	return resp, nil
}

func (s *server) interceptStream(srv any, stream grpc.ServerStream, info *grpc.StreamServerInfo, handler grpc.StreamHandler) error {
	m := s.beginCall(info.FullMethod)
	if m == nil {
		return handler(srv, stream)
	}
	ctx := stream.Context()
	wrapper := &serverStream{ServerStream: stream}
	wrapper.ctx.serve(ctx, s.Recycler, m)
	scope := &wrapper.ctx.scope
	wrapper.scoped = scopedStream{engine: s.engine, scope: scope, method: m, lends: info.IsClientStream}

	verdict := failed // if the handler panics
	defer func() {
		if verdict == recycled {
			scope.recycle()
		} else {
			scope.fail(verdict)
		}
	}()
	err := handler(srv, wrapper)
	verdict = judge(ctx, err)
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
