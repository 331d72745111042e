// Package spool writes an upload to a file through a bufio.Writer, which copies what it has yet to
// write.
package spool

import (
	"bufio"
	"errors"
	"io"
	"os"
	"testing"

	"google.golang.org/grpc"

	"github.com/rebuf/rebuf"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/internal/drive"
	"github.com/rebuf/rebuf/internal/testpb"
	"github.com/rebuf/rebuf/rebuftest"
)

type server struct {
	testpb.UnimplementedBlobsServer
	dir string
}

func (s *server) Upload(stream testpb.Blobs_UploadServer) error {
	file, err := os.CreateTemp(s.dir, "upload-")
	if err != nil {
		return err
	}
	defer file.Close()
	w := bufio.NewWriterSize(file, 1<<20)
	for {
		msg, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return err
		}
		if _, err := w.Write(msg.Data); err != nil {
			return err
		}
	}
	if err := w.Flush(); err != nil {
		return err
	}
	return stream.SendAndClose(&testpb.Blob{Note: file.Name()})
}

// Run uploads three chunks and reads the file.
func Run(t testing.TB) {
	r := rebuftest.New(t, rebuf.WithScopes(testpb.Blobs_Upload_FullMethodName))
	srv := grpc.NewServer(r.ServerOptions()...)
	testpb.RegisterBlobsServer(srv, &server{dir: t.TempDir()})
	conn := drive.Serve(t, srv)

	reply := drive.Upload(t, conn, 3)
	drive.Recycled(t, r, testpb.Blobs_Upload_FullMethodName)
	data, err := os.ReadFile(reply.Note)
	drive.Must(t, err)
	drive.Equal(t, data, drive.Payloads(3))
}
