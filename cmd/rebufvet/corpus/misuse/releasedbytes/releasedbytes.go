// Package releasedbytes releases a Buffer once it is sent, and then takes a checksum of its bytes.
package releasedbytes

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
	recycler *rebuf.Recycler
}

func (s *server) Download(req *testpb.Blob, stream testpb.Blobs_DownloadServer) error {
	buf := s.recycler.NewBuffer(drive.Size)
	data := buf.Bytes()
	copy(data, req.Note)
	err := stream.Send(&testpb.Blob{Data: data})
	buf.Release()
	if err != nil {
		return err
	}
	return stream.Send(&testpb.Blob{Id: int64(crc32.ChecksumIEEE(data))}) // fault
}

// Run downloads a blob.
func Run(t testing.TB) {
	r := rebuftest.New(t, rebuf.WithScopes(testpb.Blobs_Download_FullMethodName))
	srv := grpc.NewServer(r.ServerOptions()...)
	testpb.RegisterBlobsServer(srv, &server{recycler: r})
	conn := drive.Serve(t, srv)

	drive.Download(t, conn, &testpb.Blob{Note: "hello"})
}
