package intercept

import (
	"context"

	"google.golang.org/grpc"

	"github.com/rebuf/rebuf/internal/scope"
)

// An ownedContext leads a handler to its server's Recycler, where no Scope does.
type ownedContext struct {
	context.Context
	config *Config
}

func (c *ownedContext) Value(key any) any {
	if key == (scope.OwnerKey{}) {
		return c.config.Heap.Owner
	}
	return c.Context.Value(key)
}

// owns reports whether ctx leads to c's Recycler already, as a Call's does. Without scopes
// that is too rare to be worth the search.
func (c *Config) owns(ctx context.Context) bool {
	return len(c.Methods) > 0 && ctx.Value(scope.OwnerKey{}) == c.Heap.Owner
}

// own returns a context that leads to c's Recycler.
func (c *Config) own(ctx context.Context) context.Context {
	if c.owns(ctx) {
		return ctx
	}
	return &ownedContext{ctx, c}
}

type ownedStream struct {
	grpc.ServerStream
	ctx ownedContext
}

func (s *ownedStream) Context() context.Context { return &s.ctx }

// ownStream is own for a stream's context.
func (c *Config) ownStream(stream grpc.ServerStream) grpc.ServerStream {
	ctx := stream.Context()
	if c.owns(ctx) {
		return stream
	}
	return &ownedStream{stream, ownedContext{ctx, c}}
}

// ownerOptions are all that a server with no scopes and no survey needs.
func (c *Config) ownerOptions() []grpc.ServerOption {
	unary := func(ctx context.Context, req any, _ *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (any, error) {
		return handler(c.own(ctx), req)
	}
	stream := func(srv any, stream grpc.ServerStream, _ *grpc.StreamServerInfo, handler grpc.StreamHandler) error {
		return handler(srv, c.ownStream(stream))
	}
	return []grpc.ServerOption{grpc.ChainUnaryInterceptor(unary), grpc.ChainStreamInterceptor(stream)}
}
