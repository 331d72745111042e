// Package buildunscoped keeps what it builds, in a method that has no scope, and so gets ordinary
// memory.
package buildunscoped

import (
	"context"
	"sync"
	"testing"

	"google.golang.org/grpc"

	"github.com/rebuf/rebuf"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/internal/drive"
	"github.com/rebuf/rebuf/internal/testpb"
	"github.com/rebuf/rebuf/rebuftest"
)

type server struct {
	testpb.UnimplementedBlobsServer
	mu   sync.Mutex
	last *testpb.Blob
}

func (s *server) Call(_ context.Context, req *testpb.Blob) (*testpb.Blob, error) {
	s.mu.Lock()
	defer s.mu.Unlock()

	return &testpb.Blob{Id: int64(len(req.Data)), Data: s.last.GetData()}, nil
}

func (s *server) Other(ctx context.Context, req *testpb.Blob) (*testpb.Blob, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.last = rebuf.CloneIn(rebuf.ScopeFrom(ctx), req)
	return rebuf.NewIn[testpb.Blob](rebuf.ScopeFrom(ctx)), nil
}

// Run stores a message through the unscoped method, and fetches it through the scoped one.
func Run(t testing.TB) {
	r := rebuftest.New(t, rebuf.WithScopes(testpb.Blobs_Call_FullMethodName))
	srv := grpc.NewServer(r.ServerOptions()...)
	testpb.RegisterBlobsServer(srv, &server{})
	conn := drive.Serve(t, srv)

	drive.Other(t, conn, drive.Blob(0))
	reply := drive.Call(t, conn, drive.Blob(1))
	drive.Recycled(t, r, testpb.Blobs_Call_FullMethodName)
	drive.Equal(t, reply.Data, drive.Payload(0))
}
