// Package iterator turns a stream into an iterator, and uses each message inside the loop only.
package iterator

import (
	"errors"
	"io"
	"iter"
	"testing"

	"google.golang.org/grpc"

	"github.com/rebuf/rebuf"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/internal/drive"
	"github.com/rebuf/rebuf/internal/testpb"
	"github.com/rebuf/rebuf/rebuftest"
)

func messages[T any](recv func() (*T, error)) iter.Seq2[*T, error] {
	return func(yield func(*T, error) bool) {
		for {
			msg, err := recv()
			if errors.Is(err, io.EOF) || !yield(msg, err) || err != nil {
				return
			}
		}
	}
}

type server struct {
	testpb.UnimplementedBlobsServer
}

func (*server) Upload(stream testpb.Blobs_UploadServer) error {
	var all []byte
	for msg, err := range messages(stream.Recv) {
		if err != nil {
			return err
		}
		all = append(all, msg.Data...)
	}
	return stream.SendAndClose(&testpb.Blob{Data: all})
}

// Run has three chunks joined.
func Run(t testing.TB) {
	r := rebuftest.New(t, rebuf.WithScopes(testpb.Blobs_Upload_FullMethodName))
	srv := grpc.NewServer(r.ServerOptions()...)
	testpb.RegisterBlobsServer(srv, &server{})
	conn := drive.Serve(t, srv)

	drive.Equal(t, drive.Upload(t, conn, 3).Data, drive.Payloads(3))
	drive.Recycled(t, r, testpb.Blobs_Upload_FullMethodName)
}
