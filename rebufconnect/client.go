package rebufconnect

import (
	"context"
	"sync/atomic"

	"connectrpc.com/connect/v2"

	"github.com/rebuf/rebuf/internal/core"
	"github.com/rebuf/rebuf/internal/scope"
)

// A client holds a client's interceptor.
type client struct{ *core.Recycler }

// intercept is the innermost interceptor.
func (c client) intercept(next connect.ClientFunc) connect.ClientFunc {
	return func(ctx context.Context, spec connect.Spec) (connect.ClientStream, error) {
		stream, err := next(ctx, spec)
		if err != nil {
			return nil, err
		}
		if !isHTTP(stream) {
			return cloningClientStream{stream, scope.Carried(ctx)}, nil
		}
		if len(c.Methods()) > 0 {
			stream = c.lend(ctx, spec, httpClientStream{stream})
		}
		if c.Survey() != nil && !c.Heap().Off() {
			stream = c.survey(ctx, spec, stream)
		}
		return stream, nil
	}
}

// lend has a call borrow from its context's scope, if its procedure is scoped.
func (c client) lend(ctx context.Context, spec connect.Spec, stream connect.ClientStream) connect.ClientStream {
	m, lender := c.Admit(ctx, scope.Carried(ctx), spec.Procedure)
	if m == nil {
		return stream
	}
	call := scopedCall{stream, c, m}
	if spec.StreamType == connect.StreamTypeUnary {
		return &unaryCall{scopedCall: call, ctx: ctx, lender: lender}
	}
	return &streamingCall{call, lender.OpenStream(m, streamsResponses(spec))}
}

// A scopedCall is a client's call that may borrow.
type scopedCall struct {
	connect.ClientStream
	client client
	method *scope.Method
}

func (c *scopedCall) Send(msg any) error {
	c.client.Sending(msg, &c.method.Method)
	return c.ClientStream.Send(msg)
}

// A unaryCall's reply lasts until its scope ends.
type unaryCall struct {
	scopedCall
	ctx    context.Context
	lender scope.Lender
	// counted is set by the first Receive or Close, which counts the call's outcome.
	counted atomic.Bool
}

func (c *unaryCall) Receive(msg any) error {
	receive := func() error { return c.ClientStream.Receive(msg) }
	first := c.counted.CompareAndSwap(false, true)
	if !first {
		return receive()
	}
	reply, borrows := c.lender.AwaitReply(c.ctx, c.method, msg)
	return core.Receive(c.client.Recycler, c.method, reply, msg, borrows, receive)
}

func (c *unaryCall) Close() error {
	unanswered := c.counted.CompareAndSwap(false, true)
	if unanswered {
		c.method.CountFailure()
	}
	return c.ClientStream.Close()
}

// Each of a streamingCall's messages lasts until the next.
type streamingCall struct {
	scopedCall
	messages scope.Stream
}

func (c *streamingCall) Receive(msg any) error {
	receive := func() error { return c.ClientStream.Receive(msg) }
	borrows := c.messages.Await(msg)
	err := core.Receive(c.client.Recycler, c.method, &c.messages, msg, borrows, receive)
	if err != nil { // on a client, any error ends the stream
		c.messages.Finish()
	}
	return err
}

func (c *streamingCall) Close() error {
	c.messages.Finish()
	return c.ClientStream.Close()
}
