// Package compressed feeds chunks to a gzip.Writer that lives across Recvs. The compressor copies
// them into its window.
package compressed

import (
	"bytes"
	"compress/gzip"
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
	var out bytes.Buffer
	zw := gzip.NewWriter(&out)
	for {
		msg, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return err
		}
		if _, err := io.Copy(zw, bytes.NewReader(msg.Data)); err != nil {
			return err
		}
	}
	if err := zw.Close(); err != nil {
		return err
	}
	return stream.SendAndClose(&testpb.Blob{Data: out.Bytes()})
}

// Run has three chunks compressed.
func Run(t testing.TB) {
	r := rebuftest.New(t, rebuf.WithScopes(testpb.Blobs_Upload_FullMethodName))
	srv := grpc.NewServer(r.ServerOptions()...)
	testpb.RegisterBlobsServer(srv, &server{})
	conn := drive.Serve(t, srv)

	reply := drive.Upload(t, conn, 3)
	drive.Recycled(t, r, testpb.Blobs_Upload_FullMethodName)
	zr, err := gzip.NewReader(bytes.NewReader(reply.Data))
	drive.Must(t, err)
	data, err := io.ReadAll(zr)
	drive.Must(t, err)
	drive.Equal(t, data, drive.Payloads(3))
}
