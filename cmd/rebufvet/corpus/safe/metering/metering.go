// Package metering has a unary interceptor that reads the request after the handler has returned,
// and stores only a string.
package metering

import (
	"context"
	"fmt"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/status"

	"github.com/rebuf/rebuf"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/internal/drive"
	"github.com/rebuf/rebuf/internal/testpb"
	"github.com/rebuf/rebuf/rebuftest"
)

type meter struct{ lines chan string }

func (m meter) intercept(ctx context.Context, req any, info *grpc.UnaryServerInfo, next grpc.UnaryHandler) (any, error) {
	resp, err := next(ctx, req)
	if blob, ok := req.(interface{ GetData() []byte }); ok {
		m.lines <- fmt.Sprintf("%s %.7s %v", info.FullMethod, blob.GetData(), status.Code(err))
	}
	return resp, err
}

type server struct {
	testpb.UnimplementedBlobsServer
}

func (*server) Call(_ context.Context, req *testpb.Blob) (*testpb.Blob, error) {
	return &testpb.Blob{Id: req.Id}, nil
}

// Run makes a call and reads its line.
func Run(t testing.TB) {
	r := rebuftest.New(t, rebuf.WithScopes(testpb.Blobs_Call_FullMethodName))
	m := meter{make(chan string, 1)}
	opts := []grpc.ServerOption{grpc.ChainUnaryInterceptor(m.intercept)}
	srv := grpc.NewServer(append(opts, r.ServerOptions()...)...)
	testpb.RegisterBlobsServer(srv, &server{})
	conn := drive.Serve(t, srv)

	drive.Call(t, conn, drive.Blob(0))
	drive.Recycled(t, r, testpb.Blobs_Call_FullMethodName)
	drive.Same(t, <-m.lines, "/rebuf.test.Blobs/Call key0000 OK")
}
