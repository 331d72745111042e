// Package downstream assembles a downstream stream into one reply. The handler's context carries a
// scope, so each Recv recycles the piece before it.
package downstream

import (
	"bytes"
	"context"
	"errors"
	"io"
	"testing"

	"google.golang.org/grpc"

	"github.com/rebuf/rebuf"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/internal/drive"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/internal/origin"
	"github.com/rebuf/rebuf/internal/testpb"
	"github.com/rebuf/rebuf/rebuftest"
)

type server struct {
	testpb.UnimplementedBlobsServer
	backend testpb.BlobsClient
}

func (s *server) Call(ctx context.Context, req *testpb.Blob) (*testpb.Blob, error) {
	stream, err := s.backend.Download(ctx, &testpb.Blob{Id: req.Id})
	if err != nil {
		return nil, err
	}
	var pieces [][]byte
	for {
		piece, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			return &testpb.Blob{Data: bytes.Join(pieces, nil)}, nil // fault
		}
		if err != nil {
			return nil, err
		}
		pieces = append(pieces, piece.Data)
	}
}

// Run fetches three pieces.
func Run(t testing.TB) {
	r := rebuftest.New(t, rebuf.WithScopes(testpb.Blobs_Call_FullMethodName, testpb.Blobs_Download_FullMethodName))
	srv := grpc.NewServer(r.ServerOptions()...)
	testpb.RegisterBlobsServer(srv, &server{backend: origin.Dial(t, r)})
	conn := drive.Serve(t, srv)

	drive.Call(t, conn, &testpb.Blob{Id: 3})
}
