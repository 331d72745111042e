// Package busychain has a chain of interceptors that does more than pass the call on: it remembers the request.
package busychain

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
	var mu sync.Mutex
	var last []byte
	return func(ctx context.Context, req any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (any, error) {
		mu.Lock()
		defer mu.Unlock()
		crc32.ChecksumIEEE(last) // fault
		last = req.(*testpb.Blob).Data
		return links[0](ctx, req, info, handler)
	}
}

func passOn(ctx context.Context, req any, _ *grpc.UnaryServerInfo, next grpc.UnaryHandler) (any, error) {
	return next(ctx, req)
}

// Run makes two calls.
func Run(t testing.TB) {
	r := rebuftest.New(t, rebuf.WithScopes(testpb.Blobs_Call_FullMethodName))
	own := []grpc.ServerOption{grpc.UnaryInterceptor(chain(passOn))}
	srv := grpc.NewServer(append(own, r.ServerOptions()...)...)
	testpb.RegisterBlobsServer(srv, &server{})
	conn := drive.Serve(t, srv)

	drive.Call(t, conn, drive.Blob(0))
	drive.Recycled(t, r, testpb.Blobs_Call_FullMethodName)
	drive.Call(t, conn, drive.Blob(1))
}
