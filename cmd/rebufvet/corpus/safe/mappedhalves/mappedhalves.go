// Package mappedhalves sends the two halves of wrapped memory, and releases the first before it sends the second.
package mappedhalves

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
	first := s.recycler.Wrap(drive.Payload(int(req.Id)), nil)
	second := first.Split(drive.Size / 2)
	defer second.Release()
	err := stream.Send(&testpb.Blob{Data: first.Freeze()})
	first.Release()
	if err != nil {
		return err
	}
	return stream.Send(&testpb.Blob{Data: second.Freeze()})
}

// Run downloads a blob.
func Run(t testing.TB) {
	r := rebuftest.New(t, rebuf.WithScopes(testpb.Blobs_Download_FullMethodName))
	srv := grpc.NewServer(r.ServerOptions()...)
	testpb.RegisterBlobsServer(srv, &server{recycler: r})
	conn := drive.Serve(t, srv)

	drive.Equal(t, drive.Download(t, conn, &testpb.Blob{Id: 3}), drive.Payload(3))
}
