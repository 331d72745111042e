// Package newbuffer joins chunks in a bytes.Buffer that it starts with bytes.NewBuffer, which
// adopts the first payload.
package newbuffer

import (
	"bytes"
	"errors"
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
}

func (*server) Upload(stream testpb.Blobs_UploadServer) error {
	first, err := stream.Recv()
	if err != nil {
		return err
	}
	whole := bytes.NewBuffer(first.Data)
	for {
		msg, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			return stream.SendAndClose(&testpb.Blob{Id: int64(whole.Len())})
		}
		if err != nil {
			return err
		}
		whole.Write(msg.Data) // fault
	}
}

// Run uploads two chunks.
func Run(t testing.TB) {
	r := rebuftest.New(t, rebuf.WithScopes(testpb.Blobs_Upload_FullMethodName))
	srv := grpc.NewServer(r.ServerOptions()...)
	testpb.RegisterBlobsServer(srv, &server{})
	conn := drive.Serve(t, srv)

	drive.Upload(t, conn, 2)
}
