// Package installed turns rebuf on with Install and bulk allocation. Its unscoped method keeps
// requests, which never expire.
package installed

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

	return &testpb.Blob{Data: req.Data, Parts: s.last.Parts}, nil
}

func (s *server) Other(_ context.Context, req *testpb.Blob) (*testpb.Blob, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.last = req
	return &testpb.Blob{}, nil
}

// Run calls both methods. It has a process to itself, so it need not install during init.
func Run(t testing.TB) {
	r := rebuftest.New(t, rebuf.WithScopes(testpb.Blobs_Call_FullMethodName), rebuf.WithBulkAllocation())
	r.Install()
	srv := grpc.NewServer(r.ServerOptions()...)
	testpb.RegisterBlobsServer(srv, &server{})
	conn := drive.Serve(t, srv)

	drive.Other(t, conn, drive.Tree(2))
	reply := drive.Call(t, conn, drive.Blob(2))
	drive.Recycled(t, r, testpb.Blobs_Call_FullMethodName)
	drive.Equal(t, reply.Data, drive.Payload(2))
	drive.Equal(t, reply.Parts[1].Data, drive.Payload(1))
}
