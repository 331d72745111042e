// Package shallowclone takes a snapshot of a request's parts with slices.Clone, which copies the
// pointers and not the payloads.
package shallowclone

import (
	"bytes"
	"cmp"
	"context"
	"slices"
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
	mu       sync.RWMutex
	snapshot []*testpb.Blob
}

func (s *server) Call(_ context.Context, req *testpb.Blob) (*testpb.Blob, error) {
	parts := slices.Clone(req.GetParts())
	slices.SortFunc(parts, func(a, b *testpb.Blob) int { return cmp.Compare(a.Id, b.Id) })
	s.mu.Lock()
	s.snapshot = parts
	s.mu.Unlock()
	return &testpb.Blob{}, nil
}

func (s *server) lines() (n int) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	for _, part := range s.snapshot {
		n += bytes.Count(part.Data, []byte{'\n'}) // fault
	}
	return n
}

// Run stores a snapshot and counts its lines.
func Run(t testing.TB) {
	r := rebuftest.New(t, rebuf.WithScopes(testpb.Blobs_Call_FullMethodName))
	s := &server{}
	srv := grpc.NewServer(r.ServerOptions()...)
	testpb.RegisterBlobsServer(srv, s)
	conn := drive.Serve(t, srv)

	drive.Call(t, conn, drive.Tree(2))
	drive.Recycled(t, r, testpb.Blobs_Call_FullMethodName)
	t.Log(s.lines())
}
