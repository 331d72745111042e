package rebuf

import (
	"context"
	"runtime"
	"sync"
	"sync/atomic"
	"weak"

	"github.com/rebuf/rebuf/internal/address"
)

// An interceptor that runs outside ours has a context from before the scope
// existed, yet it may be a cache that must call Abandon. So ScopeFrom gives it a
// stand-in, whose Abandon marks gRPC's stream for the real scope to find. This
// state is global because a context does not say which Recycler serves it.
var (
	servedScopes sync.Map // the names of the methods that any server has scoped
	markedCalls  sync.Map // a weak.Pointer[byte] to each marked stream
	markCount    atomic.Int64
)

// standIn returns nil unless ctx belongs to a served call of a scoped method.
func standIn(ctx context.Context) *Scope {
	stream := transportStream(ctx)
	if stream == nil {
		return nil
	}
	if _, scoped := servedScopes.Load(stream.Method()); !scoped {
		return nil
	}
	return &Scope{served: ctx, ended: true}
}

func markCall(ctx context.Context) {
	stream := address.Object(transportStream(ctx))
	if stream == nil {
		return
	}
	key := weak.Make(stream)
	markCount.Add(1)
	if _, marked := markedCalls.LoadOrStore(key, true); marked {
		markCount.Add(-1)
		return
	}
	runtime.AddCleanup(stream, func(key weak.Pointer[byte]) {
		markedCalls.Delete(key)
		markCount.Add(-1)
	}, key)
}

// heedStandIn abandons a server's scope if its call is marked, or might be. The
// caller holds the scope's lock.
func (s *Scope) heedStandIn() {
	if s.served == nil || markCount.Load() == 0 {
		return
	}
	stream := address.Object(transportStream(s.served))
	if _, marked := markedCalls.Load(weak.Make(stream)); marked || stream == nil {
		s.abandonLocked(requested)
	}
}
