// Package releaseheld releases a Buffer whose handle Hold has taken over.
package releaseheld

import (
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

func (s *server) Call(ctx context.Context, req *testpb.Blob) (*testpb.Blob, error) {
	buf := s.recycler.NewBuffer(drive.Size)
	copy(buf.Bytes(), req.Note)
	reply := &testpb.Blob{Data: rebuf.ScopeFrom(ctx).Hold(buf)}
	buf.Release() // fault
	return reply, nil
}

// Run fetches a blob.
func Run(t testing.TB) {
	r := rebuftest.New(t, rebuf.WithScopes(testpb.Blobs_Call_FullMethodName))
	srv := grpc.NewServer(r.ServerOptions()...)
	testpb.RegisterBlobsServer(srv, &server{recycler: r})
	conn := drive.Serve(t, srv)

	drive.Call(t, conn, &testpb.Blob{Note: "hello"})
}
