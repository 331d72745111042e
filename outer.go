package rebuf

import (
	"context"
	"path"
	"reflect"
	"runtime"
	"sync"
	"sync/atomic"
	"weak"

	"google.golang.org/grpc"

	"github.com/rebuf/rebuf/internal/address"
)

// An interceptor that runs outside ours has a context from before the scope
// existed, yet it may be a cache that must call Abandon. So ScopeFrom gives it a
// stand-in, whose Abandon marks gRPC's stream for the real scope to find. This
// state is global because a context does not say which Recycler serves it.
var (
	// servedScopes has the methods that any server has scoped, by their last name,
	// since a service may be registered under an alias.
	servedScopes sync.Map
	// marks has a weak.Pointer[byte] to each marked stream, and the last name of
	// each method whose stream was hidden, and whose calls are all marked.
	marks     sync.Map
	markCount atomic.Int64
)

// servesScopedMethod reports whether ctx belongs to a served call of a scoped method.
func servesScopedMethod(ctx context.Context) bool {
	name, served := grpc.Method(ctx)
	if !served {
		return false
	}
	_, scoped := servedScopes.Load(path.Base(name))
	return scoped
}

func markCall(ctx context.Context) {
	stream := address.Object(transportStream(ctx))
	if stream == nil {
		name, _ := grpc.Method(ctx)
		addMark(path.Base(name))
	} else if key := weak.Make(stream); addMark(key) {
		runtime.AddCleanup(stream, func(key weak.Pointer[byte]) {
			marks.Delete(key)
			markCount.Add(-1)
		}, key)
	}
}

func addMark[Key string | weak.Pointer[byte]](key Key) (added bool) {
	markCount.Add(1)
	_, present := marks.LoadOrStore(key, true)
	if present {
		markCount.Add(-1)
	}
	return !present
}

// heedStandIn abandons a server's scope if its call is marked, or might be. The
// caller holds the scope's lock.
func (s *Scope) heedStandIn() {
	if s.served == nil || markCount.Load() == 0 {
		return
	}
	stream := address.Object(transportStream(s.served))
	_, marked := marks.Load(weak.Make(stream))
	if _, allMarked := marks.Load(path.Base(s.method.Name)); marked || allMarked || stream == nil {
		s.abandonLocked(requested)
	}
}

// An ownStream is gRPC's own stream, which lasts as long as the call.
type ownStream interface {
	// Context is done once the status is written or the call is cancelled.
	Context() context.Context
}

// transportStream returns the stream of ctx's call, or nil if it is hidden. It
// sees through the wrappers that embed it, as grpc-go's OpenTelemetry plugin does.
func transportStream(ctx context.Context) ownStream {
	for stream := grpc.ServerTransportStreamFromContext(ctx); stream != nil; {
		value := reflect.Indirect(reflect.ValueOf(stream))
		if value.Kind() != reflect.Struct {
			break
		}
		if value.Type().PkgPath() == "google.golang.org/grpc/internal/transport" {
			own, _ := stream.(ownStream)
			return own
		}
		inner, ok := value.Type().FieldByName("ServerTransportStream")
		if !ok || len(inner.Index) > 1 {
			break
		}
		stream, _ = value.Field(inner.Index[0]).Interface().(grpc.ServerTransportStream)
	}
	return nil
}
