package rebufconnect

import (
	"context"

	"connectrpc.com/connect/v2"

	"github.com/rebuf/rebuf/internal/core"
	"github.com/rebuf/rebuf/internal/scope"
)

// A server holds a server's interceptors. Connect receives, handles and sends inside them:
//
//	trackCall, the application's interceptors, survey, lend, Receive, the handler, Send
//
// Over HTTP, Send copies a message before it returns, whatever the codec. So nothing
// needs the call's memory once trackCall has returned.
type server struct{ *core.Recycler }

func streamsRequests(spec connect.Spec) bool  { return spec.StreamType&connect.StreamTypeClient != 0 }
func streamsResponses(spec connect.Spec) bool { return spec.StreamType&connect.StreamTypeServer != 0 }

// shapeOf returns how a call's messages arrive on one side, given whether that side is streamed.
func shapeOf(spec connect.Spec, streamed bool) scope.Shape {
	if spec.StreamType == connect.StreamTypeUnary {
		return scope.Unary
	}
	return scope.StreamShape(streamed)
}

// offHTTPKey marks the context of a call whose stream is not HTTP's. It is not scoped or surveyed.
type offHTTPKey struct{}

func servedOverHTTP(ctx context.Context) bool { return ctx.Value(offHTTPKey{}) == nil }

// trackCall is the outermost interceptor. It alone begins and ends a scope.Call.
func (s server) trackCall(next connect.ServerFunc) connect.ServerFunc {
	return func(ctx context.Context, spec connect.Spec, stream connect.ServerStream) error {
		overHTTP, earlier := isHTTP(stream), scope.Carried(ctx)
		// A call that is not scoped needs a Call only to hide a scope from before it.
		scoped := overHTTP && s.Methods[spec.Procedure] != nil
		if scoped || earlier != nil {
			ctx = scope.Tag(ctx, spec.Procedure, scoped, s.Recycler)
		}
		call, http := scope.CallOf(ctx), (*httpServerStream)(nil)
		switch {
		case !overHTTP:
			ctx = context.WithValue(ctx, offHTTPKey{}, true)
			stream = cloningServerStream{stream, earlier}
		case len(s.Methods) > 0:
			http = &httpServerStream{ServerStream: stream, call: call}
			stream = http
		}
		ctx = s.Own(ctx)
		if call == nil {
			return next(ctx, spec, stream)
		}

		call.Begin(!streamsResponses(spec))
		verdict := scope.Failed // if the handler panics
		defer func() {
			// An error is yet to be sent, and its details may hold borrowed bytes, even if the response has gone.
			if verdict == scope.Recycled && http != nil && http.responded.Load() {
				call.Copied()
			}
			call.End(verdict)
		}()
		err := next(ctx, spec, stream)
		verdict = scope.Judge(ctx, err)
		return err
	}
}

// lend is the innermost interceptor. It gives the handler its scope.
func (s server) lend(next connect.ServerFunc) connect.ServerFunc {
	return func(ctx context.Context, spec connect.Spec, stream connect.ServerStream) error {
		ctx = s.Own(ctx) // an interceptor may have dropped the context's values
		m := s.Methods[spec.Procedure]
		if m == nil || !servedOverHTTP(ctx) {
			return next(ctx, spec, stream)
		}
		scoped := &serverStream{ServerStream: stream, server: s}
		if !scoped.run.Enter(ctx, m, s.Recycler) {
			return next(ctx, spec, stream)
		}
		scoped.receiver = scoped.run.NewReceiver(shapeOf(spec, streamsRequests(spec)))
		_, err := scoped.run.Handle(func() error { return next(scoped.run.Context(), spec, scoped) })
		return err
	}
}

// A serverStream is a served call with a scope.
type serverStream struct {
	connect.ServerStream
	server   server
	run      scope.Run
	receiver scope.Receiver
}

func (s *serverStream) Receive(msg any) error {
	return s.server.Receive(&s.receiver, msg, s.ServerStream.Receive)
}

func (s *serverStream) Send(msg any) error {
	if call := s.run.Call(); call.Unary {
		call.Respond(msg, nil)
	}
	s.server.CountNextEncoding(msg, s.receiver.Method)
	return s.ServerStream.Send(msg)
}
