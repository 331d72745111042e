// Package previouspage builds each message of a stream in a scope of its own, and reads the one
// before.
package previouspage

import (
	"hash/crc32"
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

func (*server) Download(req *testpb.Blob, stream testpb.Blobs_DownloadServer) error {
	recycler := rebuf.RecyclerFrom(stream.Context())
	previous := &testpb.Blob{}
	for range req.Id {
		_, scope := recycler.NewScope(stream.Context())
		page := rebuf.NewIn[testpb.Blob](scope)
		page.Id = int64(crc32.ChecksumIEEE(previous.Data)) // fault
		page.Data = drive.Payload(0)
		err := stream.Send(page)
		scope.Close()
		if err != nil {
			return err
		}
		previous = page
	}
	return nil
}

// Run downloads two pages.
func Run(t testing.TB) {
	r := rebuftest.New(t, rebuf.WithScopes(testpb.Blobs_Download_FullMethodName))
	srv := grpc.NewServer(r.ServerOptions()...)
	testpb.RegisterBlobsServer(srv, &server{})
	conn := drive.Serve(t, srv)

	drive.Download(t, conn, &testpb.Blob{Id: 2})
}
