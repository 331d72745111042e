// Package embeddedoption has an interceptor that remembers the request, in a server option of its own type.
package embeddedoption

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

type namedOption struct {
	grpc.ServerOption
	name string
}

type audit struct {
	mu   sync.Mutex
	last []byte
	sum  uint32
}

func (a *audit) remember(ctx context.Context, req any, _ *grpc.UnaryServerInfo, next grpc.UnaryHandler) (any, error) {
	a.mu.Lock()
	a.sum = crc32.ChecksumIEEE(a.last) // fault
	a.last = req.(*testpb.Blob).Data
	a.mu.Unlock()
	return next(ctx, req)
}

// Run makes two calls.
func Run(t testing.TB) {
	r := rebuftest.New(t, rebuf.WithScopes(testpb.Blobs_Call_FullMethodName))
	own := []grpc.ServerOption{namedOption{grpc.UnaryInterceptor(new(audit).remember), "audit"}}
	srv := grpc.NewServer(append(own, r.ServerOptions()...)...)
	testpb.RegisterBlobsServer(srv, &server{})
	conn := drive.Serve(t, srv)

	drive.Call(t, conn, drive.Blob(0))
	drive.Recycled(t, r, testpb.Blobs_Call_FullMethodName)
	drive.Call(t, conn, drive.Blob(1))
}
