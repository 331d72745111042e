package rebuf

import (
	"context"
	"strings"
	"sync/atomic"

	"google.golang.org/grpc"
	"google.golang.org/grpc/stats"

	"github.com/rebuf/rebuf/internal/block"
)

// A unaryCall recycles a unary handler's scope once gRPC has finished with the
// response, which is well after the interceptors return.
//
// SendMsg holds the encoded pieces until it has reported the response to stats
// handlers, so the freeing of one of them is the sign. If the sign never comes,
// the scope is left to the collector.
type unaryCall struct {
	scopeContext
	byStats bool // a callEnder gives the sign instead
	encoded atomic.Bool
}

func (c *unaryCall) NeedsServerCodec() bool { return !c.byStats }

func (c *unaryCall) Encoding() (*block.Method, block.Listener) {
	c.scope.freeze() // the handler and the interceptors have finished writing
	if c.byStats {
		c.encoded.Store(true)
		return c.scope.method, nil
	}
	return c.scope.method, c
}

// Freed also waits for the status, in case the piece was not the response's: an
// interceptor may first send the same message on one of the server's streams.
func (c *unaryCall) Freed() {
	ctx := c.Context
	if stream := transportStream(ctx); stream != nil {
		ctx = stream.Context()
	}
	if ctx.Err() != nil {
		c.scope.recycle()
	} else {
		context.AfterFunc(ctx, c.scope.recycle)
	}
}

// logsResponseLate is set for the grpc-go whose binary log reads a unary response
// after its pieces have been freed.
var logsResponseLate = strings.HasPrefix(grpc.Version, "1.83.")

// A callEnder is a stats handler that ends unary scopes. It adds allocations to
// every call, so it serves only where a freed piece is no proof: under
// logsResponseLate, and with a registered codec, which clients use as well.
type callEnder struct{ *Recycler }

type endKey struct{}

// endByStats leaves the call for the callEnder to find, if it can.
func (c *unaryCall) endByStats() bool {
	waiting, ok := c.Context.Value(endKey{}).(*atomic.Pointer[unaryCall])
	if ok {
		c.byStats = true
		waiting.Store(c)
	}
	return ok
}

func (e callEnder) TagRPC(ctx context.Context, info *stats.RPCTagInfo) context.Context {
	if e.scoped[info.FullMethodName] == nil {
		return ctx
	}
	return context.WithValue(ctx, endKey{}, new(atomic.Pointer[unaryCall]))
}

func (callEnder) HandleRPC(ctx context.Context, event stats.RPCStats) {
	if _, ok := event.(*stats.End); !ok {
		return
	}
	if waiting, ok := ctx.Value(endKey{}).(*atomic.Pointer[unaryCall]); ok {
		if call := waiting.Swap(nil); call != nil && call.encoded.Load() {
			call.scope.recycle()
		} else if call != nil {
			call.scope.abandon(otherCodec)
		}
	}
}

func (callEnder) TagConn(ctx context.Context, _ *stats.ConnTagInfo) context.Context { return ctx }

func (callEnder) HandleConn(context.Context, stats.ConnStats) {}
