// Package refill refills one Buffer for every message, although the first Send froze it.
package refill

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
	recycler *rebuf.Recycler
}

func (s *server) Download(req *testpb.Blob, stream testpb.Blobs_DownloadServer) error {
	buf := s.recycler.NewBuffer(drive.Size)
	defer buf.Release()
	page := buf.Bytes()
	for id := range int(req.Id) {
		copy(page, drive.Payload(id)) // fault
		if err := stream.Send(&testpb.Blob{Data: buf.Freeze()}); err != nil {
			return err
		}
	}
	return nil
}

// Run downloads two pages.
func Run(t testing.TB) {
	r := rebuftest.New(t, rebuf.WithScopes(testpb.Blobs_Download_FullMethodName))
	srv := grpc.NewServer(r.ServerOptions()...)
	testpb.RegisterBlobsServer(srv, &server{recycler: r})
	conn := drive.Serve(t, srv)

	drive.Download(t, conn, &testpb.Blob{Id: 2})
}
