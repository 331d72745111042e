// Package releasedloan keeps a stream's first message, but releases the Loan before its last use.
package releasedloan

import (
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
	manifest, err := stream.Recv()
	if err != nil {
		return err
	}
	loan := rebuf.ScopeFrom(stream.Context()).Keep(manifest)
	for err == nil {
		_, err = stream.Recv()
	}
	loan.Release()
	if !errors.Is(err, io.EOF) {
		return err
	}
	sum := sha256.Sum256(manifest.Data) // fault
	return stream.SendAndClose(&testpb.Blob{Data: sum[:]})
}

// Run uploads a manifest and a chunk.
func Run(t testing.TB) {
	r := rebuftest.New(t, rebuf.WithScopes(testpb.Blobs_Upload_FullMethodName))
	srv := grpc.NewServer(r.ServerOptions()...)
	testpb.RegisterBlobsServer(srv, &server{})
	conn := drive.Serve(t, srv)

	drive.Upload(t, conn, 2)
}
