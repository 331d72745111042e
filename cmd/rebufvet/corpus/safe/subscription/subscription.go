// Package subscription stores the one request of a server-streaming call, which is never borrowed.
// Only its reply, from Alloc, expires.
package subscription

import (
	"testing"

	"google.golang.org/grpc"

	"github.com/rebuf/rebuf"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/internal/drive"
	"github.com/rebuf/rebuf/internal/testpb"
	"github.com/rebuf/rebuf/rebuftest"
)

type server struct {
	testpb.UnimplementedBlobsServer
	filters chan []byte
}

func (s *server) Download(req *testpb.Blob, stream testpb.Blobs_DownloadServer) error {
	s.filters <- req.Data
	greeting := rebuf.ScopeFrom(stream.Context()).Alloc(drive.Size)
	copy(greeting, req.Data)
	return stream.Send(&testpb.Blob{Data: greeting})
}

// Run subscribes, and reads the filter when the call is over.
func Run(t testing.TB) {
	r := rebuftest.New(t, rebuf.WithScopes(testpb.Blobs_Download_FullMethodName))
	filters := make(chan []byte, 1)
	srv := grpc.NewServer(r.ServerOptions()...)
	testpb.RegisterBlobsServer(srv, &server{filters: filters})
	conn := drive.Serve(t, srv)

	drive.Download(t, conn, drive.Blob(0))
	drive.Recycled(t, r, testpb.Blobs_Download_FullMethodName)
	drive.Equal(t, <-filters, drive.Payload(0))
}
