// Package deadletter queues the requests that it rejects. It keeps them only on the error path,
// where nothing is recycled.
package deadletter

import (
	"bytes"
	"context"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/rebuf/rebuf"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/internal/drive"
	"github.com/rebuf/rebuf/internal/testpb"
	"github.com/rebuf/rebuf/rebuftest"
)

type server struct {
	testpb.UnimplementedBlobsServer
	rejected chan *testpb.Blob
}

func (s *server) Call(_ context.Context, req *testpb.Blob) (*testpb.Blob, error) {
	if !bytes.HasPrefix(req.Data, []byte("key0000")) {
		s.rejected <- req
		return nil, status.Error(codes.InvalidArgument, "unknown key")
	}
	return &testpb.Blob{Id: int64(len(req.Data))}, nil
}

// Run has one request rejected and one accepted, and then reads the rejected one.
func Run(t testing.TB) {
	r := rebuftest.New(t, rebuf.WithScopes(testpb.Blobs_Call_FullMethodName))
	rejected := make(chan *testpb.Blob, 4)
	srv := grpc.NewServer(r.ServerOptions()...)
	testpb.RegisterBlobsServer(srv, &server{rejected: rejected})
	conn := drive.Serve(t, srv)

	_, err := testpb.NewBlobsClient(conn).Call(t.Context(), drive.Blob(1))
	drive.Same(t, status.Code(err), codes.InvalidArgument)
	drive.Call(t, conn, drive.Blob(0))
	drive.Recycled(t, r, testpb.Blobs_Call_FullMethodName)
	drive.Equal(t, (<-rejected).Data, drive.Payload(1))
}
