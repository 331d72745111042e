package rebufconnect

import (
	"context"

	"connectrpc.com/connect/v2"
	"google.golang.org/protobuf/proto"

	"github.com/rebuf/rebuf/internal/core"
	"github.com/rebuf/rebuf/internal/scope"
	"github.com/rebuf/rebuf/internal/survey"
)

// survey is the interceptor that counts a server's calls.
func (s server) survey(next connect.ServerFunc) connect.ServerFunc {
	return func(ctx context.Context, spec connect.Spec, stream connect.ServerStream) error {
		if s.Heap.Off() || !servedOverHTTP(ctx) {
			return next(ctx, spec, stream)
		}
		// The handler of unknown procedures takes any name. It has no schema, and streams both ways.
		vouched := spec.Schema != nil || spec.StreamType != connect.StreamTypeBidi
		surveyed := &surveyedServerStream{ServerStream: stream}
		info, _ := connect.CallInfoForServerContext(ctx)
		surveyed.call.begin(s.Recycler, s.Survey.Method(spec.Procedure, vouched), spec, info, true)
		err := next(ctx, spec, surveyed)
		surveyed.call.End(scope.Judge(ctx, err) == scope.Recycled)
		return err
	}
}

// A surveyedCall counts the messages of a call, on either side.
type surveyedCall struct {
	core.SurveyedCall
	// lendable means that the call is in protobuf. A scope lends nothing to JSON.
	lendable bool
}

// begin starts to count a call of m. Info may be nil.
func (c *surveyedCall) begin(r *core.Recycler, m *survey.Method, spec connect.Spec, info *connect.CallInfo, served bool) {
	c.lendable = info == nil || info.Codec == "" || info.Codec == connect.CodecNameProto
	r.BeginSurvey(&c.SurveyedCall, m, spec.StreamType == connect.StreamTypeUnary, served)
}

func (c *surveyedCall) send(send func(any) error, msg any) error {
	err := send(msg)
	if err == nil {
		c.Sent(msg, sizeOf(msg))
	}
	return err
}

func (c *surveyedCall) receive(receive func(any) error, msg any) error {
	err := receive(msg)
	if err == nil {
		c.Received(msg, sizeOf(msg), c.lendable)
	}
	return err
}

// sizeOf returns the size of msg as protobuf, or 0. A CallInfo has sizes too, but may be another call's.
func sizeOf(msg any) int {
	m, _ := msg.(proto.Message)
	return proto.Size(m)
}

type surveyedServerStream struct {
	connect.ServerStream
	call surveyedCall
}

func (s *surveyedServerStream) Send(msg any) error { return s.call.send(s.ServerStream.Send, msg) }

func (s *surveyedServerStream) Receive(msg any) error {
	return s.call.receive(s.ServerStream.Receive, msg)
}

// survey counts a client's call.
func (c client) survey(ctx context.Context, spec connect.Spec, stream connect.ClientStream) connect.ClientStream {
	surveyed := &surveyedClientStream{ClientStream: stream}
	info, _ := connect.CallInfoForClientContext(ctx)
	// Generated code gives a schema. A proxy passes on what its peer named.
	surveyed.call.begin(c.Recycler, c.Survey.Method(spec.Procedure, spec.Schema != nil), spec, info, false)
	return surveyed
}

type surveyedClientStream struct {
	connect.ClientStream
	call surveyedCall
}

func (s *surveyedClientStream) Send(msg any) error { return s.call.send(s.ClientStream.Send, msg) }

func (s *surveyedClientStream) Receive(msg any) error {
	err := s.call.receive(s.ClientStream.Receive, msg)
	s.call.End(err == nil) // a unary call has one reply, and on a stream this does nothing
	return err
}
