// Package inflight lists each request in a shared map while it runs, and removes it before it
// returns.
package inflight

import (
	"bytes"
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
	mu      sync.Mutex
	running map[*testpb.Blob]struct{}
}

func (s *server) track(req *testpb.Blob) (duplicates int64, untrack func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for other := range s.running {
		if bytes.Equal(other.Data, req.Data) {
			duplicates++
		}
	}
	s.running[req] = struct{}{}
	return duplicates, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.running, req)
	}
}

func (s *server) Call(_ context.Context, req *testpb.Blob) (*testpb.Blob, error) {
	duplicates, untrack := s.track(req)
	defer untrack()
	return &testpb.Blob{Id: duplicates}, nil
}

// Run makes the same call twice.
func Run(t testing.TB) {
	r := rebuftest.New(t, rebuf.WithScopes(testpb.Blobs_Call_FullMethodName))
	srv := grpc.NewServer(r.ServerOptions()...)
	testpb.RegisterBlobsServer(srv, &server{running: map[*testpb.Blob]struct{}{}})
	conn := drive.Serve(t, srv)

	for range 2 {
		drive.Same(t, drive.Call(t, conn, drive.Blob(0)).Id, 0)
		drive.Recycled(t, r, testpb.Blobs_Call_FullMethodName)
	}
}
