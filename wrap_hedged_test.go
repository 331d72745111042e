package rebuf_test

import (
	"context"
	"runtime"
	"sync"
	"testing"

	"google.golang.org/grpc"

	"github.com/rebuf/rebuf"
	"github.com/rebuf/rebuf/internal/testutil"
)

// The interceptor calls Abandon and the handler keeps its context, which is all that the rules ask.
func TestLifetimeHeldWrapOutlastsARunThatLostAHedge(t *testing.T) {
	g := newRig(t)
	const slow, quick = 1, 2
	holding, resume := make(chan struct{}), make(chan struct{})
	var loser sync.WaitGroup
	g.inside(func(ctx context.Context, _ any, next grpc.UnaryHandler) (any, error) {
		rebuf.ScopeFrom(ctx).Abandon()
		loser.Go(func() { _, _ = next(ctx, &blob{Id: slow}) })
		<-holding
		return next(ctx, &blob{Id: quick})
	})
	mapped, unmap, calls := unmapper(g, payloadSize)
	g.start(handlers{call: func(ctx context.Context, req *blob) (*blob, error) {
		defer runtime.KeepAlive(ctx)
		if req.GetId() == slow {
			data := rebuf.ScopeFrom(ctx).Hold(g.r.Wrap(mapped.GetData(), unmap))
			close(holding)
			<-resume
			g.check("the slow run's bytes", &blob{Id: mapped.GetId(), Data: data})
		}
		return new(blob), nil
	}})
	g.call(t.Context(), new(blob))
	g.awaitEnded(1)
	collectSeveralTimes(t)
	close(resume)
	loser.Wait()
	testutil.CollectUntil(t, "the callback runs", func() bool { return calls.Load() == 1 })
}
