package intercept

import (
	"context"
	"slices"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// skipsSurvey reports whether the survey is off, or has counted the call already. A connection
// that has the options twice shows that by the codec which the outer set has added.
func (c *client) skipsSurvey(opts []grpc.CallOption) bool {
	return c.Heap.Off() || slices.ContainsFunc(opts, func(opt grpc.CallOption) bool {
		force, forces := opt.(grpc.ForceCodecV2CallOption)
		return forces && c.Engine.HasForced(force.CodecV2)
	})
}

// isStatic reports whether generated code named the method. A proxy passes on what its peer named.
func isStatic(opts []grpc.CallOption) bool {
	return slices.ContainsFunc(opts, func(opt grpc.CallOption) bool {
		_, static := opt.(grpc.StaticMethodCallOption)
		return static
	})
}

// surveyUnary and surveyStream count a call around the usual interceptors. Chaining them would
// allocate for each call.
func (c *client) surveyUnary(
	ctx context.Context, name string, req, reply any, conn *grpc.ClientConn,
	invoke grpc.UnaryInvoker, opts ...grpc.CallOption,
) error {
	if c.skipsSurvey(opts) {
		return c.interceptUnary(ctx, name, req, reply, conn, invoke, opts...)
	}
	call := c.beginSurvey(name, isStatic(opts))
	c.Engine.CountWhenEncoded(req, &call.method.Sent)
	err := c.interceptUnary(ctx, name, req, reply, conn, invoke, opts...)
	// Either another codec encoded it, or there was no connection to encode it for.
	uncounted := c.Engine.Uncounted(req)
	if uncounted && status.Code(err) != codes.Unavailable {
		c.Engine.CountNow(req, &call.method.Sent)
	}
	if err == nil {
		call.expireSoon(call.receive(reply))
	}
	return err
}

func (c *client) surveyStream(
	ctx context.Context, desc *grpc.StreamDesc, conn *grpc.ClientConn, name string,
	open grpc.Streamer, opts ...grpc.CallOption,
) (grpc.ClientStream, error) {
	if c.skipsSurvey(opts) {
		return c.interceptStream(ctx, desc, conn, name, open, opts...)
	}
	call := c.beginSurvey(name, isStatic(opts))
	stream, err := c.interceptStream(ctx, desc, conn, name, open, opts...)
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
