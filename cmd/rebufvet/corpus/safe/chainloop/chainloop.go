// Package chainloop joins its interceptors in a loop of its own. They only read the request.
package chainloop

import (
	"context"
	"hash/crc32"
	"slices"
	"sync/atomic"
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
		for _, link := range slices.Backward(links) {
			next := handler
			handler = func(ctx context.Context, req any) (any, error) { return link(ctx, req, info, next) }
		}
		return handler(ctx, req)
	}
}

func passOn(ctx context.Context, req any, _ *grpc.UnaryServerInfo, next grpc.UnaryHandler) (any, error) {
	return next(ctx, req)
}

func summing(sum *atomic.Uint32) grpc.UnaryServerInterceptor {
	return func(ctx context.Context, req any, _ *grpc.UnaryServerInfo, next grpc.UnaryHandler) (any, error) {
		sum.Add(crc32.ChecksumIEEE(req.(*testpb.Blob).Data))
		return next(ctx, req)
	}
}

// Run makes two calls.
func Run(t testing.TB) {
	r := rebuftest.New(t, rebuf.WithScopes(testpb.Blobs_Call_FullMethodName))
	own := []grpc.ServerOption{grpc.UnaryInterceptor(chain(passOn, chain(summing(new(atomic.Uint32)), passOn)))}
	srv := grpc.NewServer(append(own, r.ServerOptions()...)...)
	testpb.RegisterBlobsServer(srv, &server{})
	conn := drive.Serve(t, srv)

	drive.Call(t, conn, drive.Blob(0))
	drive.Recycled(t, r, testpb.Blobs_Call_FullMethodName)
	drive.Call(t, conn, drive.Blob(1))
}
