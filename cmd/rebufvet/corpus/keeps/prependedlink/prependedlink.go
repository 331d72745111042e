// Package prependedlink may put one interceptor in front of another. The first puts the payload in the context, and
// the second remembers it.
package prependedlink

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
	links := []grpc.UnaryServerInterceptor{new(audit).remember}
	if t.Name() != "" {
		links = append([]grpc.UnaryServerInterceptor{tag}, links...)
	}
	own := []grpc.ServerOption{grpc.ChainUnaryInterceptor(links...)}
	srv := grpc.NewServer(append(own, r.ServerOptions()...)...)
	testpb.RegisterBlobsServer(srv, &server{})
	conn := drive.Serve(t, srv)

	drive.Call(t, conn, drive.Blob(0))
	drive.Recycled(t, r, testpb.Blobs_Call_FullMethodName)
	drive.Call(t, conn, drive.Blob(1))
}
