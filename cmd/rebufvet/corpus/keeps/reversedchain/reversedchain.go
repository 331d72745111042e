// Package reversedchain joins its interceptors so that the last runs first. That one puts the payload in the context,
// and the other remembers it.
package reversedchain

import (
	"context"
	"hash/crc32"
	"sync"
	"testing"

	"google.golang.org/grpc"

	"github.com/rebuf/rebuf"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/internal/drive"
	"github.com/rebuf/rebuf/internal/testpb"
	"github.com/rebuf/rebuf/rebuftest"
)

type server struct {
	testpb.UnimplementedBlobsServer
}

func (*server) Call(_ context.Context, req *testpb.Blob) (*testpb.Blob, error) {
	return &testpb.Blob{Data: req.Data}, nil
}

func chain(links ...grpc.UnaryServerInterceptor) grpc.UnaryServerInterceptor {
	return func(ctx context.Context, req any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (any, error) {
		for _, link := range links {
			next := handler
			handler = func(ctx context.Context, req any) (any, error) { return link(ctx, req, info, next) }
		}
		return handler(ctx, req)
	}
}

type bodyKey struct{}

func tag(ctx context.Context, req any, _ *grpc.UnaryServerInfo, next grpc.UnaryHandler) (any, error) {
	return next(context.WithValue(ctx, bodyKey{}, req.(*testpb.Blob).Data), req)
}

type audit struct {
	mu   sync.Mutex
	last []byte
	sum  uint32
}

func (a *audit) remember(ctx context.Context, req any, _ *grpc.UnaryServerInfo, next grpc.UnaryHandler) (any, error) {
	a.mu.Lock()
	a.sum = crc32.ChecksumIEEE(a.last) // fault
	a.last, _ = ctx.Value(bodyKey{}).([]byte)
	a.mu.Unlock()
	return next(ctx, req)
}

// Run makes two calls.
func Run(t testing.TB) {
	r := rebuftest.New(t, rebuf.WithScopes(testpb.Blobs_Call_FullMethodName))
	own := []grpc.ServerOption{grpc.UnaryInterceptor(chain(new(audit).remember, tag))}
	srv := grpc.NewServer(append(own, r.ServerOptions()...)...)
	testpb.RegisterBlobsServer(srv, &server{})
	conn := drive.Serve(t, srv)

	drive.Call(t, conn, drive.Blob(0))
	drive.Recycled(t, r, testpb.Blobs_Call_FullMethodName)
	drive.Call(t, conn, drive.Blob(1))
}
