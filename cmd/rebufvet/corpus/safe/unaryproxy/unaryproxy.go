// Package unaryproxy forwards a borrowed request and returns the borrowed reply, which lasts until
// the response has been encoded.
package unaryproxy

import (
	"context"
	"fmt"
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
	reply, err := s.backend.Call(ctx, req)
	if err != nil {
		return nil, fmt.Errorf("backend: %w", err)
	}
	reply.Note = "via proxy"
	return reply, nil
}

// Run makes a call through the proxy.
func Run(t testing.TB) {
	r := rebuftest.New(t, rebuf.WithScopes(testpb.Blobs_Call_FullMethodName))
	srv := grpc.NewServer(r.ServerOptions()...)
	testpb.RegisterBlobsServer(srv, &server{backend: origin.Dial(t, r)})
	conn := drive.Serve(t, srv)

	reply := drive.Call(t, conn, drive.Blob(4))
	drive.Recycled(t, r, testpb.Blobs_Call_FullMethodName)
	drive.Equal(t, reply.Data, drive.Payload(4))
}
