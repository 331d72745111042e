package grpcadapter

import (
	"context"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/stats"
	"google.golang.org/grpc/status"

	"github.com/rebuf/rebuf/internal/core"
	"github.com/rebuf/rebuf/internal/scope"
)

// A callTracker is the stats handler that reports each served RPC to its scope.Call.
type callTracker struct {
	connIgnorer
	*core.Recycler
	// lastNames are those of the scoped methods. A service may be registered under an
	// alias, and then only the interceptors see a method's real name.
	lastNames map[string]bool
}

func newCallTracker(r *core.Recycler) *callTracker {
	r.LendRequests()
	t := &callTracker{Recycler: r, lastNames: make(map[string]bool)}
	for name := range r.Methods {
		t.lastNames[lastName(name)] = true
	}
	return t
}

func lastName(method string) string { return method[strings.LastIndexByte(method, '/')+1:] }

func (t *callTracker) TagRPC(ctx context.Context, info *stats.RPCTagInfo) context.Context {
	return scope.Tag(ctx, info.FullMethodName, t.lastNames[lastName(info.FullMethodName)], t.Recycler)
}

func (t *callTracker) HandleRPC(ctx context.Context, event stats.RPCStats) {
	// There is no Call if recycling was off, or another stats handler has dropped the context's values.
	switch event := event.(type) {
	case *stats.Begin:
		if call := scope.CallOf(ctx); call != nil {
			call.Begin(!event.IsClientStream && !event.IsServerStream)
			t.AwaitRequest(call)
		}
	case *stats.InPayload:
		call := scope.CallOf(ctx)
		call.Request(event.Payload, t.CollectRequest(call, event.Payload))
		if call == nil {
			scope.ForgetRequest(event.Payload)
		}
	case *stats.OutPayload:
		if call := scope.CallOf(ctx); call != nil {
			call.Sent(event.Payload, event.Length)
		}
	case *stats.End:
		call := scope.CallOf(ctx)
		if call == nil {
			return
		}
		if event.Error != nil { // gRPC decodes a surplus request into the same struct, and reports only an error
			surplus := t.CollectRequest(call, call.Received())
			surplus.Abandon()
		}
		call.End(verdictOf(event.Error))
	}
}

func verdictOf(err error) scope.Outcome {
	switch code := status.Code(err); {
	case err == nil:
		return scope.Recycled
	case code == codes.Canceled || code == codes.DeadlineExceeded:
		return scope.Canceled
	}
	return scope.Failed
}

// A connIgnorer is the part of a stats handler that has no use for connections.
type connIgnorer struct{}

func (connIgnorer) TagConn(ctx context.Context, _ *stats.ConnTagInfo) context.Context { return ctx }

func (connIgnorer) HandleConn(context.Context, stats.ConnStats) {}
