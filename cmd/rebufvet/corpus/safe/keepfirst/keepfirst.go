// Package keepfirst uses a stream's first message after the rest have arrived, under a Loan whose
// release is deferred.
package keepfirst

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
	manifest, err := stream.Recv()
	if err != nil {
		return err
	}
	defer rebuf.ScopeFrom(stream.Context()).Keep(manifest).Release()

	var copies int64
	for {
		msg, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			return stream.SendAndClose(&testpb.Blob{Id: copies})
		}
		if err != nil {
			return err
		}
		if bytes.Equal(msg.Data, manifest.Data) {
			copies++
		}
	}
}

// Run counts the copies of the first message.
func Run(t testing.TB) {
	r := rebuftest.New(t, rebuf.WithScopes(testpb.Blobs_Upload_FullMethodName))
	srv := grpc.NewServer(r.ServerOptions()...)
	testpb.RegisterBlobsServer(srv, &server{})
	conn := drive.Serve(t, srv)

	reply := drive.UploadAll(t, conn, drive.Blob(0), drive.Blob(1), drive.Blob(0))
	drive.Recycled(t, r, testpb.Blobs_Upload_FullMethodName)
	drive.Same(t, reply.Id, 1)
}
