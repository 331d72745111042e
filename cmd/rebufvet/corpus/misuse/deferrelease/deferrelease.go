// Package deferrelease defers a Buffer's release in a unary handler, which returns before gRPC
// encodes its response.
package deferrelease

import (
	"bytes"
	"context"
	"testing"

	"google.golang.org/grpc"

	"github.com/rebuf/rebuf"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/internal/drive"
	"github.com/rebuf/rebuf/internal/testpb"
	"github.com/rebuf/rebuf/rebuftest"
)

type server struct {
	testpb.UnimplementedBlobsServer
	recycler *rebuf.Recycler
}

func (s *server) Call(_ context.Context, req *testpb.Blob) (*testpb.Blob, error) {
	buf, err := s.recycler.ReadAll(bytes.NewReader(drive.Payload(int(req.Id))), drive.Size)
	if err != nil {
		return nil, err
	}
	defer buf.Release() // fault
	return &testpb.Blob{Data: buf.Freeze()}, nil
}

// Run fetches a blob.
func Run(t testing.TB) {
	r := rebuftest.New(t, rebuf.WithScopes(testpb.Blobs_Call_FullMethodName))
	srv := grpc.NewServer(r.ServerOptions()...)
	testpb.RegisterBlobsServer(srv, &server{recycler: r})
	conn := drive.Serve(t, srv)

	drive.Call(t, conn, &testpb.Blob{})
}
