package intercept

import (
	"context"
	"slices"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// A surveyor holds the interceptors that count every call. They run outside the others
// of rebuf's, and so see a unary response as the codec will.
type surveyor struct{ *Config }

// begin counts a call. Vouched means that the name cannot be a peer's invention.
func (s surveyor) begin(name string, vouched bool) surveyedCall {
	m := s.Survey.Method(name, vouched)
	m.Calls.Add(1)
	return surveyedCall{s.Config, m}
}

// A surveyedContext is that of a served call which a surveyor has seen.
type surveyedContext struct {
	ownedContext
	name string
}

// surveyedKey finds the surveyedContext of one Recycler.
type surveyedKey struct{ *Config }

func (c *surveyedContext) Value(key any) any {
	if key == (surveyedKey{c.config}) {
		return c
	}
	return c.ownedContext.Value(key)
}

// skipsServed reports whether the survey is off, or has counted the call already, as on a
// server that has the options twice. A call of another name is tunnelled through the handler's.
func (s surveyor) skipsServed(ctx context.Context, name string) bool {
	outer, found := ctx.Value(surveyedKey(s)).(*surveyedContext)
	return found && outer.name == name || s.Heap.Off()
}

func (s surveyor) serveUnary(
	ctx context.Context, req any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler,
) (any, error) {
	if s.skipsServed(ctx, info.FullMethod) {
		return handler(s.own(ctx), req)
	}
	call := s.begin(info.FullMethod, true) // only registered methods are unary
	request := call.receive(req)
	resp, err := handler(&surveyedContext{ownedContext{ctx, s.Config}, info.FullMethod}, req)
	if err != nil {
		return resp, err
	}
	if ctx.Err() == nil {
		call.expireAfterCall(&request)
	}
	if request.decoded {
		s.Engine.CountWhenEncoded(resp, &call.method.Sent)
	} else {
		s.Engine.CountNow(resp, &call.method.Sent)
	}
	return resp, nil
}

func (s surveyor) serveStream(
	srv any, stream grpc.ServerStream, info *grpc.StreamServerInfo, handler grpc.StreamHandler,
) error {
	ctx := stream.Context()
	if s.skipsServed(ctx, info.FullMethod) {
		return handler(srv, s.ownStream(stream))
	}
	// The unknown-service handler takes any name. It has no service, and streams both ways.
	vouched := srv != nil || !info.IsClientStream || !info.IsServerStream
	return handler(srv, &surveyedServerStream{
		ServerStream: stream,
		ctx:          surveyedContext{ownedContext{ctx, s.Config}, info.FullMethod},
		messages:     surveyedStream{surveyedCall: s.begin(info.FullMethod, vouched)},
	})
}

type surveyedServerStream struct {
	grpc.ServerStream
	ctx      surveyedContext
	messages surveyedStream
}

func (s *surveyedServerStream) Context() context.Context { return &s.ctx }
func (s *surveyedServerStream) SendMsg(m any) error      { return s.messages.send(s.ServerStream, m) }
func (s *surveyedServerStream) RecvMsg(m any) error      { return s.messages.recv(s.ServerStream, m) }

// skipsMade is skipsServed for a client's call. An outer set of the options has added the codec.
func (s surveyor) skipsMade(opts []grpc.CallOption) bool {
	return s.Heap.Off() || slices.ContainsFunc(opts, func(opt grpc.CallOption) bool {
		force, forces := opt.(grpc.ForceCodecV2CallOption)
		return forces && s.Engine.HasForced(force.CodecV2)
	})
}

// isStatic reports whether generated code named the method. A proxy passes on what its peer named.
func isStatic(opts []grpc.CallOption) bool {
	return slices.ContainsFunc(opts, func(opt grpc.CallOption) bool {
		_, static := opt.(grpc.StaticMethodCallOption)
		return static
	})
}

func (s surveyor) callUnary(
	ctx context.Context, name string, req, reply any, conn *grpc.ClientConn,
	invoke grpc.UnaryInvoker, opts ...grpc.CallOption,
) error {
	if s.skipsMade(opts) {
		return invoke(ctx, name, req, reply, conn, opts...)
	}
	call := s.begin(name, isStatic(opts))
	s.Engine.CountWhenEncoded(req, &call.method.Sent)
	err := invoke(ctx, name, req, reply, conn, opts...)
	// Either another codec encoded it, or there was no connection to encode it for.
	uncounted := s.Engine.Uncounted(req)
	if uncounted && status.Code(err) != codes.Unavailable {
		s.Engine.CountNow(req, &call.method.Sent)
	}
	if err == nil {
		call.expireSoon(call.receive(reply))
	}
	return err
}

func (s surveyor) callStream(
	ctx context.Context, desc *grpc.StreamDesc, conn *grpc.ClientConn, name string,
	open grpc.Streamer, opts ...grpc.CallOption,
) (grpc.ClientStream, error) {
	if s.skipsMade(opts) {
		return open(ctx, desc, conn, name, opts...)
	}
	call := s.begin(name, isStatic(opts))
	stream, err := open(ctx, desc, conn, name, opts...)
	if err != nil {
		return stream, err
	}
	return &surveyedClientStream{stream, surveyedStream{surveyedCall: call}}, nil
}

type surveyedClientStream struct {
	grpc.ClientStream
	messages surveyedStream
}

func (s *surveyedClientStream) SendMsg(m any) error { return s.messages.send(s.ClientStream, m) }
func (s *surveyedClientStream) RecvMsg(m any) error { return s.messages.recv(s.ClientStream, m) }
