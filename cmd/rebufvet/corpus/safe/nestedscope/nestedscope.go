// Package nestedscope returns a reply from a scope that it has closed. In a unary handler, Close
// passes the memory to the handler's scope.
package nestedscope

import (
	"context"
	"testing"
	"time"

	"google.golang.org/grpc"

	"github.com/rebuf/rebuf"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/internal/drive"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/internal/origin"
	"github.com/rebuf/rebuf/internal/testpb"
	"github.com/rebuf/rebuf/rebuftest"
)

type server struct {
	testpb.UnimplementedBlobsServer
	recycler *rebuf.Recycler
	backend  testpb.BlobsClient
}

func (s *server) Call(ctx context.Context, req *testpb.Blob) (*testpb.Blob, error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	ctx, scope := s.recycler.NewScope(ctx)
	defer scope.Close()
	return s.backend.Call(ctx, &testpb.Blob{Id: req.Id})
}

// Run makes a call through the proxy.
func Run(t testing.TB) {
	r := rebuftest.New(t, rebuf.WithScopes(testpb.Blobs_Call_FullMethodName))
	srv := grpc.NewServer(r.ServerOptions()...)
	testpb.RegisterBlobsServer(srv, &server{recycler: r, backend: origin.Dial(t, r)})
	conn := drive.Serve(t, srv)

	reply := drive.Call(t, conn, &testpb.Blob{Id: 2})
	drive.Recycled(t, r, testpb.Blobs_Call_FullMethodName)
	drive.Equal(t, reply.Data, drive.Payload(2))
}
