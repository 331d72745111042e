package intercept

import (
	"context"

	"google.golang.org/grpc"

	"github.com/rebuf/rebuf/internal/adapter"
)

// A surveyor holds the interceptors that count a server's calls. They run around those of
// the scopes, and so see a unary response as the codec will.
type surveyor struct {
	*adapter.Config
	// unary and stream are the scopes' interceptors, or else just call the handler. Chaining
	// them would allocate for each call.
	unary  grpc.UnaryServerInterceptor
	stream grpc.StreamServerInterceptor
}

func passUnary(ctx context.Context, req any, _ *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (any, error) {
	return handler(ctx, req)
}

func passStream(srv any, stream grpc.ServerStream, _ *grpc.StreamServerInfo, handler grpc.StreamHandler) error {
	return handler(srv, stream)
}

// A surveyedContext is that of a served call which a surveyor has seen.
type surveyedContext struct {
	adapter.OwnedContext
	name string
}

// surveyedKey finds the surveyedContext of one Recycler.
type surveyedKey struct{ *adapter.Config }

func (c *surveyedContext) Value(key any) any {
	if key == (surveyedKey{c.Config}) {
		return c
	}
	return c.OwnedContext.Value(key)
}

// skips reports whether the survey is off, or has counted the call already, as on a
// server that has the options twice. A call of another name is tunnelled through the handler's.
func (s *surveyor) skips(ctx context.Context, name string) bool {
	outer, found := ctx.Value(surveyedKey{s.Config}).(*surveyedContext)
	return found && outer.name == name || s.Heap.Off()
}

func (s *surveyor) mark(ctx context.Context, name string) surveyedContext {
	return surveyedContext{adapter.OwnedContext{Context: ctx, Config: s.Config}, name}
}

func (s *surveyor) serveUnary(
	ctx context.Context, req any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler,
) (any, error) {
	if s.skips(ctx, info.FullMethod) {
		return s.unary(s.Own(ctx), req, info, handler)
	}
	call := s.BeginSurvey(info.FullMethod, true) // only registered methods are unary
	request := call.Receive(req)
	surveyed := s.mark(ctx, info.FullMethod)
	resp, err := s.unary(&surveyed, req, info, handler)
	if err != nil {
		return resp, err
	}
	if ctx.Err() != nil { // gRPC encodes the response, but cannot send it
		s.Engine.LeaveUncounted(resp)
		return resp, nil
	}
	call.ExpireSoon(request, true)
	sent := &call.Method.Sent
	if request.Decoded || s.Engine.Serving() { // an outer interceptor may have replaced the request
		s.Engine.CountWhenEncoded(resp, sent)
	} else {
		sent.Add(s.Engine.Measure(resp, call.Method.SentPayloads))
	}
	return resp, nil
}

func (s *surveyor) serveStream(
	srv any, stream grpc.ServerStream, info *grpc.StreamServerInfo, handler grpc.StreamHandler,
) error {
	ctx := stream.Context()
	if s.skips(ctx, info.FullMethod) {
		return s.stream(srv, ownStream(s.Config, stream), info, handler)
	}
	// The unknown-service handler takes any name. It has no service, and streams both ways.
	vouched := srv != nil || !info.IsClientStream || !info.IsServerStream
	return s.stream(srv, &surveyedServerStream{
		ServerStream: stream,
		ctx:          s.mark(ctx, info.FullMethod),
		messages:     adapter.SurveyedStream{SurveyedCall: s.BeginSurvey(info.FullMethod, vouched)},
	}, info, handler)
}

type surveyedServerStream struct {
	grpc.ServerStream
	ctx      surveyedContext
	messages adapter.SurveyedStream
}

func (s *surveyedServerStream) Context() context.Context { return &s.ctx }
func (s *surveyedServerStream) RecvMsg(m any) error {
	return s.messages.Recv(s.ServerStream.RecvMsg, m)
}

func (s *surveyedServerStream) SendMsg(m any) error {
	s.messages.Engine.LeaveUncounted(m)
	return s.messages.Send(s.ServerStream.SendMsg, m)
}
