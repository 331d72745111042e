// Package detachedfetch caches a downstream reply. It fetches with a context from WithoutCancel, so
// the reply has ordinary memory.
package detachedfetch

import (
	"bytes"
	"context"
	"sync"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/rebuf/rebuf"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/internal/drive"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/internal/origin"
	"github.com/rebuf/rebuf/internal/testpb"
	"github.com/rebuf/rebuf/rebuftest"
)

type server struct {
	testpb.UnimplementedBlobsServer
	backend  testpb.BlobsClient
	expected sync.Map
}

func (s *server) Call(ctx context.Context, req *testpb.Blob) (*testpb.Blob, error) {
	want, ok := s.expected.Load(req.Id)
	if !ok {
		reply, err := s.backend.Call(context.WithoutCancel(ctx), &testpb.Blob{Id: req.Id})
		if err != nil {
			return nil, err
		}
		want, _ = s.expected.LoadOrStore(req.Id, reply.Data)
	}
	if !bytes.Equal(req.Data, want.([]byte)) {
		return nil, status.Error(codes.DataLoss, "the copy differs from the origin")
	}
	return &testpb.Blob{}, nil
}

// Run verifies a blob twice.
func Run(t testing.TB) {
	r := rebuftest.New(t, rebuf.WithScopes(testpb.Blobs_Call_FullMethodName))
	srv := grpc.NewServer(r.ServerOptions()...)
	testpb.RegisterBlobsServer(srv, &server{backend: origin.Dial(t, r)})
	conn := drive.Serve(t, srv)

	for range 2 {
		drive.Call(t, conn, drive.Blob(1))
		drive.Recycled(t, r, testpb.Blobs_Call_FullMethodName)
	}
}
