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
		if len(c.Methods) > 0 {
			stream = c.lend(ctx, spec, httpClientStream{stream})
		}
		if c.Survey != nil && !c.Heap.Off() {
			stream = c.survey(ctx, spec, stream)
		}
		return stream, nil
	}
}

// lend has a call borrow from its context's scope, if its procedure is scoped.
func (c client) lend(ctx context.Context, spec connect.Spec, stream connect.ClientStream) connect.ClientStream {
	shape := shapeOf(spec, streamsResponses(spec))
	receiver := c.Admit(ctx, scope.Carried(ctx), spec.Procedure, shape)
	if receiver.Method == nil {
		return stream
	}
	return &scopedCall{ClientStream: stream, client: c, receiver: receiver, unary: shape == scope.Unary}
}

// A scopedCall is a client's call that may borrow.
type scopedCall struct {
	connect.ClientStream
	client   client
	receiver scope.Receiver
	unary    bool
	// answered is set by a unary call's first Receive or Close, which counts the call's outcome.
	answered atomic.Bool
}

func (c *scopedCall) Send(msg any) error {
	c.client.CountNextEncoding(msg, c.receiver.Method)
	return c.ClientStream.Send(msg)
}

func (c *scopedCall) Receive(msg any) error {
	if c.unary && c.answered.Swap(true) {
		return c.ClientStream.Receive(msg)
	}
	return c.client.Receive(&c.receiver, msg, c.ClientStream.Receive)
}

func (c *scopedCall) Close() error {
	if !c.unary || !c.answered.Swap(true) {
		c.receiver.Finish()
	}
	return c.ClientStream.Close()
}
