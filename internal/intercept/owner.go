package intercept

import (
	"context"

	"google.golang.org/grpc"

	"github.com/rebuf/rebuf/internal/adapter"
)

type ownedStream struct {
	grpc.ServerStream
	ctx adapter.OwnedContext
}

func (s *ownedStream) Context() context.Context { return &s.ctx }

// ownStream is Config.Own for a stream's context.
func ownStream(c *adapter.Config, stream grpc.ServerStream) grpc.ServerStream {
	ctx := stream.Context()
	if c.Owns(ctx) {
		return stream
	}
	return &ownedStream{stream, adapter.OwnedContext{Context: ctx, Config: c}}
}

// ownerOptions are all that a server with no scopes and no survey needs.
func ownerOptions(c *adapter.Config) []grpc.ServerOption {
	unary := func(ctx context.Context, req any, _ *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (any, error) {
		return handler(c.Own(ctx), req)
	}
	stream := func(srv any, stream grpc.ServerStream, _ *grpc.StreamServerInfo, handler grpc.StreamHandler) error {
		return handler(srv, ownStream(c, stream))
	}
	return []grpc.ServerOption{grpc.ChainUnaryInterceptor(unary), grpc.ChainStreamInterceptor(stream)}
}
