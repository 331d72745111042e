// Package scanner scans lines from a stream through a bytes.Reader that it resets at each Recv. The
// lines that it stores are copies.
package scanner

import (
	"bufio"
	"bytes"
	"testing"

	"google.golang.org/grpc"

	"github.com/rebuf/rebuf"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/internal/drive"
	"github.com/rebuf/rebuf/internal/testpb"
	"github.com/rebuf/rebuf/rebuftest"
)

type streamReader struct {
	recv  func() (*testpb.Blob, error)
	chunk bytes.Reader
}

func (r *streamReader) Read(p []byte) (int, error) {
	if r.chunk.Len() == 0 {
		msg, err := r.recv()
		if err != nil {
			return 0, err
		}
		r.chunk.Reset(msg.Data)
	}
	n, _ := r.chunk.Read(p) // an empty chunk is not the end
	return n, nil
}

type server struct {
	testpb.UnimplementedBlobsServer
	lines []string
}

func (s *server) Upload(stream testpb.Blobs_UploadServer) error {
	scanner := bufio.NewScanner(&streamReader{recv: stream.Recv})
	for scanner.Scan() {
		s.lines = append(s.lines, scanner.Text())
	}
	if err := scanner.Err(); err != nil {
		return err
	}
	return stream.SendAndClose(&testpb.Blob{})
}

// Run uploads two chunks of text.
func Run(t testing.TB) {
	r := rebuftest.New(t, rebuf.WithScopes(testpb.Blobs_Upload_FullMethodName))
	s := &server{}
	srv := grpc.NewServer(r.ServerOptions()...)
	testpb.RegisterBlobsServer(srv, s)
	conn := drive.Serve(t, srv)

	drive.Upload(t, conn, 2)
	drive.Recycled(t, r, testpb.Blobs_Upload_FullMethodName)
	drive.Same(t, s.lines[0], "key0000=val0000")
}
