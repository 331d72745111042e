package rebufconnect

import (
	"context"
	"sync/atomic"

	"connectrpc.com/connect/v2"

	"github.com/rebuf/rebuf/internal/adapter"
	"github.com/rebuf/rebuf/internal/scope"
)

// survey is the interceptor that counts a server's calls.
func (s server) survey(next connect.ServerFunc) connect.ServerFunc {
	return func(ctx context.Context, spec connect.Spec, stream connect.ServerStream) error {
		if s.Heap.Off() || !servedOverHTTP(ctx) {
			return next(ctx, spec, stream)
		}
		// The handler of unknown procedures takes any name. It has no schema, and streams both ways.
		vouched := spec.Schema != nil || spec.StreamType != connect.StreamTypeBidi
		surveyed := &surveyedServerStream{ServerStream: stream, unary: spec.StreamType == connect.StreamTypeUnary}
		surveyed.messages.SurveyedCall = s.BeginSurvey(spec.Procedure, vouched)
		surveyed.messages.KeepsCodec = true
		err := next(ctx, spec, surveyed)
		if request := surveyed.request.Load(); request != nil && scope.Judge(ctx, err) == scope.Recycled {
			surveyed.messages.ExpireSoon(*request, true)
		}
		return err
	}
}

type surveyedServerStream struct {
	connect.ServerStream
	messages adapter.SurveyedStream
	unary    bool
	request  atomic.Pointer[adapter.Received] // a goroutine of the handler's may receive it late
}

func (s *surveyedServerStream) Send(msg any) error { return s.messages.Send(s.ServerStream.Send, msg) }

func (s *surveyedServerStream) Receive(msg any) error {
	if !s.unary {
		return s.messages.Recv(s.ServerStream.Receive, msg)
	}
	err := s.ServerStream.Receive(msg)
	if err == nil {
		s.request.Store(new(s.messages.Receive(msg)))
	}
	return err
}

// survey counts a client's call.
func (c client) survey(spec connect.Spec, stream connect.ClientStream) connect.ClientStream {
	surveyed := &surveyedClientStream{ClientStream: stream, unary: spec.StreamType == connect.StreamTypeUnary}
	// Generated code gives a schema. A proxy passes on what its peer named.
	surveyed.messages.SurveyedCall = c.BeginSurvey(spec.Procedure, spec.Schema != nil)
	surveyed.messages.KeepsCodec = true
	return surveyed
}

type surveyedClientStream struct {
	connect.ClientStream
	messages adapter.SurveyedStream
	unary    bool
}

func (s *surveyedClientStream) Send(msg any) error { return s.messages.Send(s.ClientStream.Send, msg) }

func (s *surveyedClientStream) Receive(msg any) error {
	if !s.unary {
		return s.messages.Recv(s.ClientStream.Receive, msg)
	}
	err := s.ClientStream.Receive(msg)
	if err == nil {
		s.messages.ExpireSoon(s.messages.Receive(msg), false)
	}
	return err
}
