package trial

import (
	"context"

	"google.golang.org/grpc"
	"google.golang.org/grpc/stats"
)

// withStatsHandler gives a contender's server a stats handler, as one with metrics has.
// A scoped server needs one anyway, and gRPC does most of that work only once.
func withStatsHandler(setUp func(Settings) stack) func(Settings) stack {
	return func(s Settings) stack {
		st := setUp(s)
		st.serverOptions = append(st.serverOptions, grpc.StatsHandler(idleHandler{}))
		return st
	}
}

type idleHandler struct{}

func (idleHandler) TagRPC(ctx context.Context, _ *stats.RPCTagInfo) context.Context   { return ctx }
func (idleHandler) HandleRPC(context.Context, stats.RPCStats)                         {}
func (idleHandler) TagConn(ctx context.Context, _ *stats.ConnTagInfo) context.Context { return ctx }
func (idleHandler) HandleConn(context.Context, stats.ConnStats)                       {}
