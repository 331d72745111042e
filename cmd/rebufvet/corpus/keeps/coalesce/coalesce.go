// Package coalesce rebuilds an index through singleflight without waiting for it, so the shared
// function reads the first caller's payload after that call.
package coalesce

import (
	"bytes"
	"context"
	"sync"
	"testing"

	"golang.org/x/sync/singleflight"
	"google.golang.org/grpc"

	"github.com/rebuf/rebuf"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/internal/drive"
	"github.com/rebuf/rebuf/internal/testpb"
	"github.com/rebuf/rebuf/rebuftest"
)

type server struct {
	testpb.UnimplementedBlobsServer
	flights singleflight.Group
	mu      sync.Mutex
	words   map[string]int
}

func (s *server) Call(_ context.Context, req *testpb.Blob) (*testpb.Blob, error) {
	s.flights.DoChan(req.Note, func() (any, error) {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.words[req.Note] = len(bytes.Fields(req.Data)) // fault
		return nil, nil
	})
	return &testpb.Blob{}, nil
}

// Run starts a rebuild while the index is locked, and joins it.
func Run(t testing.TB) {
	r := rebuftest.New(t, rebuf.WithScopes(testpb.Blobs_Call_FullMethodName))
	s := &server{words: map[string]int{}}
	srv := grpc.NewServer(r.ServerOptions()...)
	testpb.RegisterBlobsServer(srv, s)
	conn := drive.Serve(t, srv)

	s.mu.Lock()
	drive.Call(t, conn, drive.Blob(0))
	drive.Recycled(t, r, testpb.Blobs_Call_FullMethodName)
	rebuilt := s.flights.DoChan("blob0", func() (any, error) { return nil, nil })
	s.mu.Unlock()
	<-rebuilt
}
