// Package splitreleased reads a source into a Buffer, splits it, and uses the second part after it has released both.
package splitreleased

import (
	"bytes"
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
	header, err := s.recycler.ReadAllLimit(bytes.NewReader(drive.Payload(int(req.Id))), drive.Size, 2*drive.Size)
	if err != nil {
		return err
	}
	body := header.Split(16)
	data := body.Bytes()
	header.Release()
	body.Release()
	return stream.Send(&testpb.Blob{Id: int64(crc32.ChecksumIEEE(data))}) // fault
}

// Run downloads a blob.
func Run(t testing.TB) {
	r := rebuftest.New(t, rebuf.WithScopes(testpb.Blobs_Download_FullMethodName))
	srv := grpc.NewServer(r.ServerOptions()...)
	testpb.RegisterBlobsServer(srv, &server{recycler: r})
	conn := drive.Serve(t, srv)

	drive.Download(t, conn, &testpb.Blob{})
}
