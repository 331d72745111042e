// Package stalehandle passes a Buffer to a function that releases it, and then asks for its length.
package stalehandle

import (
	"bytes"
	"sync/atomic"
	"testing"

	"google.golang.org/grpc"

	"github.com/rebuf/rebuf"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/internal/drive"
	"github.com/rebuf/rebuf/internal/testpb"
	"github.com/rebuf/rebuf/rebuftest"
)

func sendAndRelease(stream testpb.Blobs_DownloadServer, buf rebuf.Buffer) error {
	defer buf.Release()
	return stream.Send(&testpb.Blob{Data: buf.Freeze()})
}

type server struct {
	testpb.UnimplementedBlobsServer
	recycler *rebuf.Recycler
	sent     atomic.Int64
}

func (s *server) Download(req *testpb.Blob, stream testpb.Blobs_DownloadServer) error {
	buf, err := s.recycler.ReadAll(bytes.NewReader(drive.Payload(int(req.Id))), drive.Size)
	if err != nil {
		return err
	}
	if err := sendAndRelease(stream, buf); err != nil {
		return err
	}
	s.sent.Add(int64(buf.Len())) // fault
	return nil
}

// Run downloads a blob.
func Run(t testing.TB) {
	r := rebuftest.New(t, rebuf.WithScopes(testpb.Blobs_Download_FullMethodName))
	srv := grpc.NewServer(r.ServerOptions()...)
	testpb.RegisterBlobsServer(srv, &server{recycler: r})
	conn := drive.Serve(t, srv)

	drive.Download(t, conn, &testpb.Blob{})
}
