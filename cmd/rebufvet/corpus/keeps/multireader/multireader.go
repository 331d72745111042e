// Package multireader wraps each chunk in a bytes.Reader, which does not copy, and reads them all
// when the stream has ended.
package multireader

import (
	"bytes"
	"crypto/sha256"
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
	var readers []io.Reader
	for {
		msg, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return err
		}
		readers = append(readers, bytes.NewReader(msg.GetData()))
	}
	digest := sha256.New()
	n, err := io.Copy(digest, io.MultiReader(readers...)) // fault
	if err != nil {
		return err
	}
	return stream.SendAndClose(&testpb.Blob{Id: n, Data: digest.Sum(nil)})
}

// Run uploads three chunks.
func Run(t testing.TB) {
	r := rebuftest.New(t, rebuf.WithScopes(testpb.Blobs_Upload_FullMethodName))
	srv := grpc.NewServer(r.ServerOptions()...)
	testpb.RegisterBlobsServer(srv, &server{})
	conn := drive.Serve(t, srv)

	drive.Upload(t, conn, 3)
}
