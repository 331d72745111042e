// Package header parses a header out of the first message with a zero-copy accessor, and uses it
// after the rest have arrived.
package header

import (
	"encoding/binary"
	"errors"
	"io"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/rebuf/rebuf"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/internal/drive"
	"github.com/rebuf/rebuf/internal/testpb"
	"github.com/rebuf/rebuf/rebuftest"
)

// A header is a view of the first 16 bytes of an upload.
type header []byte

func (h header) version() uint32 {
	return binary.BigEndian.Uint32(h[4:8]) // fault
}

type server struct {
	testpb.UnimplementedBlobsServer
}

func (*server) Upload(stream testpb.Blobs_UploadServer) error {
	first, err := stream.Recv()
	if err != nil {
		return err
	}
	if len(first.Data) < 16 {
		return status.Error(codes.InvalidArgument, "short header")
	}
	h := header(first.Data[:16:16])
	for err == nil {
		_, err = stream.Recv()
	}
	if !errors.Is(err, io.EOF) {
		return err
	}
	return stream.SendAndClose(&testpb.Blob{Id: int64(h.version())})
}

// Run uploads two chunks.
func Run(t testing.TB) {
	r := rebuftest.New(t, rebuf.WithScopes(testpb.Blobs_Upload_FullMethodName))
	srv := grpc.NewServer(r.ServerOptions()...)
	testpb.RegisterBlobsServer(srv, &server{})
	conn := drive.Serve(t, srv)

	drive.Upload(t, conn, 2)
}
