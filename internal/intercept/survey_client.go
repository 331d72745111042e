package intercept

import (
	"context"
	"math"
	"slices"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/rebuf/rebuf/internal/adapter"
)

// surveyedOption shows that a call is counted, where no forced codec does.
type surveyedOption struct {
	grpc.EmptyCallOption
	config *adapter.Config
}

// skipsSurvey reports whether the survey is off, or has counted the call already. A connection
// that has the options twice shows that by the option which the outer set has added.
func (c *client) skipsSurvey(opts []grpc.CallOption) bool {
	return c.Heap.Off() || slices.ContainsFunc(opts, func(opt grpc.CallOption) bool {
		switch opt := opt.(type) {
		case grpc.ForceCodecV2CallOption:
			return c.Engine.HasForced(opt.CodecV2)
		case surveyedOption:
			return opt.config == c.Config
		}
		return false
	})
}

// markSurveyed returns options from which skipsSurvey will know that the call is counted.
func (c *client) markSurveyed(opts []grpc.CallOption) []grpc.CallOption {
	if !c.WithoutCodec {
		return opts
	}
	return append(slices.Clip(opts), surveyedOption{config: c.Config})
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
	call := c.BeginSurvey(name, isStatic(opts))
	err := c.interceptUnary(ctx, name, req, reply, conn, invoke, c.markSurveyed(opts)...)
	countRequest(call, req, err, opts)
	if err == nil {
		call.ExpireSoon(call.Receive(reply), false)
	}
	return err
}

// countRequest counts the request of a unary call that has returned err, unless it was not sent.
func countRequest(c adapter.SurveyedCall, req any, err error, opts []grpc.CallOption) {
	code := status.Code(err)
	size, encoded := c.Engine.EncodedSize(req)
	if !encoded { // either another codec has done that, or the call got no stream
		if code == codes.Unavailable || code == codes.Canceled || code == codes.DeadlineExceeded {
			return
		}
		size = c.Engine.Measure(req, c.Method.SentPayloads)
	}
	if code == codes.ResourceExhausted && size.Bytes > sendLimit(opts) {
		return
	}
	c.Method.Sent.Add(size)
}

// sendLimit returns the size of the largest message that a call's options let it send.
func sendLimit(opts []grpc.CallOption) int {
	for _, opt := range slices.Backward(opts) {
		if limit, ok := opt.(grpc.MaxSendMsgSizeCallOption); ok {
			return limit.MaxSendMsgSize
		}
	}
	return math.MaxInt
}

func (c *client) surveyStream(
	ctx context.Context, desc *grpc.StreamDesc, conn *grpc.ClientConn, name string,
	open grpc.Streamer, opts ...grpc.CallOption,
) (grpc.ClientStream, error) {
	if c.skipsSurvey(opts) {
		return c.interceptStream(ctx, desc, conn, name, open, opts...)
	}
	call := c.BeginSurvey(name, isStatic(opts))
	stream, err := c.interceptStream(ctx, desc, conn, name, open, c.markSurveyed(opts)...)
	if err != nil {
		return stream, err
	}
	return &surveyedClientStream{stream, adapter.SurveyedStream{SurveyedCall: call}}, nil
}

type surveyedClientStream struct {
	grpc.ClientStream
	messages adapter.SurveyedStream
}

func (s *surveyedClientStream) SendMsg(m any) error {
	return s.messages.Send(s.ClientStream.SendMsg, m)
}
func (s *surveyedClientStream) RecvMsg(m any) error {
	return s.messages.Recv(s.ClientStream.RecvMsg, m)
}
