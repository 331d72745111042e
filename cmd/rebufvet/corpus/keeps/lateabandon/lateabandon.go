// Package lateabandon calls Abandon once it sees that an upload has several messages. By then the
// second Recv has recycled the first.
package lateabandon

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
	var msgs []*testpb.Blob
	for {
		msg, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return err
		}
		msgs = append(msgs, msg)
		if len(msgs) > 1 {
			rebuf.ScopeFrom(stream.Context()).Abandon()
		}
	}
	digest := sha256.New()
	for _, msg := range msgs {
		digest.Write(msg.Data) // fault
	}
	return stream.SendAndClose(&testpb.Blob{Data: digest.Sum(nil)})
}

// Run uploads three chunks.
func Run(t testing.TB) {
	r := rebuftest.New(t, rebuf.WithScopes(testpb.Blobs_Upload_FullMethodName))
	srv := grpc.NewServer(r.ServerOptions()...)
	testpb.RegisterBlobsServer(srv, &server{})
	conn := drive.Serve(t, srv)

	drive.Upload(t, conn, 3)
}
