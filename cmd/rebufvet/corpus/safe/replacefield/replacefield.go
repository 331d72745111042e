// Package replacefield queues the request itself, once it has replaced the payload with a copy and
// dropped the parts.
package replacefield

import (
	"bytes"
	"context"
	"testing"

	"google.golang.org/grpc"

	"github.com/rebuf/rebuf"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/internal/drive"
	"github.com/rebuf/rebuf/internal/testpb"
	"github.com/rebuf/rebuf/rebuftest"
)

type server struct {
	testpb.UnimplementedBlobsServer
	queue chan *testpb.Blob
}

func (s *server) Call(_ context.Context, req *testpb.Blob) (*testpb.Blob, error) {
	req.Data = bytes.Clone(req.Data)
	req.Parts = nil
	s.queue <- req
	return &testpb.Blob{}, nil
}

// Run queues a request and reads it.
func Run(t testing.TB) {
	r := rebuftest.New(t, rebuf.WithScopes(testpb.Blobs_Call_FullMethodName))
	queue := make(chan *testpb.Blob, 1)
	srv := grpc.NewServer(r.ServerOptions()...)
	testpb.RegisterBlobsServer(srv, &server{queue: queue})
	conn := drive.Serve(t, srv)

	drive.Call(t, conn, drive.Blob(0))
	drive.Recycled(t, r, testpb.Blobs_Call_FullMethodName)
	drive.Equal(t, (<-queue).Data, drive.Payload(0))
}
