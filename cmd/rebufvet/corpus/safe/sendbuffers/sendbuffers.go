// Package sendbuffers fills a Buffer for each message, freezes it, and releases it after Send.
package sendbuffers

import (
	"bytes"
	"io"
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
	file     io.ReaderAt
}

func (s *server) Download(req *testpb.Blob, stream testpb.Blobs_DownloadServer) error {
	for page := range req.Id {
		buf := s.recycler.NewDirtyBuffer(drive.Size)
		if _, err := s.file.ReadAt(buf.Bytes(), page*drive.Size); err != nil {
			buf.Release()
			return err
		}
		err := stream.Send(&testpb.Blob{Data: buf.Freeze()})
		buf.Release()
		if err != nil {
			return err
		}
	}
	return nil
}

// Run downloads three pages.
func Run(t testing.TB) {
	r := rebuftest.New(t, rebuf.WithScopes(testpb.Blobs_Download_FullMethodName))
	srv := grpc.NewServer(r.ServerOptions()...)
	testpb.RegisterBlobsServer(srv, &server{recycler: r, file: bytes.NewReader(drive.Payloads(3))})
	conn := drive.Serve(t, srv)

	drive.Equal(t, drive.Download(t, conn, &testpb.Blob{Id: 3}), drive.Payloads(3))
	drive.SentByReference(t, r, testpb.Blobs_Download_FullMethodName)
}
