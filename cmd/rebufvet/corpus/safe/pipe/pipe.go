// Package pipe passes chunks to a goroutine through an io.Pipe, whose Write returns only when the
// reader has copied them.
package pipe

import (
	"bytes"
	"io"
	"testing"

	"google.golang.org/genproto/googleapis/bytestream"
	"google.golang.org/grpc"

	"github.com/rebuf/rebuf"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/internal/drive"
	"github.com/rebuf/rebuf/rebuftest"
)

const writeMethod = "/google.bytestream.ByteStream/Write"

type server struct {
	bytestream.UnimplementedByteStreamServer
	disk io.Writer
}

func (s *server) Write(stream bytestream.ByteStream_WriteServer) error {
	pr, pw := io.Pipe()
	stored := make(chan error, 1)
	go func() {
		_, err := io.Copy(s.disk, pr)
		pr.CloseWithError(err)
		stored <- err
	}()
	go func() {
		for {
			req, err := stream.Recv()
			if err == nil {
				_, err = pw.Write(req.Data)
			}
			if err != nil {
				pw.CloseWithError(err) // io.EOF is the normal end
				return
			}
		}
	}()
	if err := <-stored; err != nil {
		return err
	}
	return stream.SendAndClose(&bytestream.WriteResponse{})
}

// Run writes three chunks.
func Run(t testing.TB) {
	r := rebuftest.New(t, rebuf.WithScopes(writeMethod))
	var disk bytes.Buffer
	srv := grpc.NewServer(r.ServerOptions()...)
	bytestream.RegisterByteStreamServer(srv, &server{disk: &disk})
	conn := drive.Serve(t, srv)

	drive.Write(t, conn, 3)
	drive.Recycled(t, r, writeMethod)
	drive.Equal(t, disk.Bytes(), drive.Payloads(3))
}
