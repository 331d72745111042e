// Package collected turns a stream into an iterator, and hands that to slices.Collect.
package collected

import (
	"bytes"
	"errors"
	"io"
	"iter"
	"slices"
	"testing"

	"google.golang.org/grpc"

	"github.com/rebuf/rebuf"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/internal/drive"
	"github.com/rebuf/rebuf/internal/testpb"
	"github.com/rebuf/rebuf/rebuftest"
)

func chunks(stream testpb.Blobs_UploadServer, failure *error) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		for {
			msg, err := stream.Recv()
			if err != nil {
				*failure = err
				return
			}
			if !yield(msg.Data) {
				return
			}
		}
	}
}

type server struct {
	testpb.UnimplementedBlobsServer
}

func (*server) Upload(stream testpb.Blobs_UploadServer) error {
	var err error
	all := slices.Collect(chunks(stream, &err))
	if !errors.Is(err, io.EOF) {
		return err
	}
	slices.SortFunc(all, bytes.Compare) // fault
	return stream.SendAndClose(&testpb.Blob{Id: int64(len(all))})
}

// Run uploads three chunks.
func Run(t testing.TB) {
	r := rebuftest.New(t, rebuf.WithScopes(testpb.Blobs_Upload_FullMethodName))
	srv := grpc.NewServer(r.ServerOptions()...)
	testpb.RegisterBlobsServer(srv, &server{})
	conn := drive.Serve(t, srv)

	drive.Upload(t, conn, 3)
}
