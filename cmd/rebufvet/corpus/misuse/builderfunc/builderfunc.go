// Package builderfunc saves memory from a MakeIn that it calls as a function value.
package builderfunc

import (
	"context"
	"hash/crc32"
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
	allocate func(*rebuf.Scope, int) []byte
	mu       sync.Mutex
	last     []byte
}

func (s *server) Call(ctx context.Context, _ *testpb.Blob) (*testpb.Blob, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	sum := crc32.ChecksumIEEE(s.last) // fault
	s.last = s.allocate(rebuf.ScopeFrom(ctx), drive.Size)
	return &testpb.Blob{Id: int64(sum)}, nil
}

// Run makes two calls.
func Run(t testing.TB) {
	r := rebuftest.New(t, rebuf.WithScopes(testpb.Blobs_Call_FullMethodName))
	srv := grpc.NewServer(r.ServerOptions()...)
	testpb.RegisterBlobsServer(srv, &server{allocate: rebuf.MakeIn[byte]})
	conn := drive.Serve(t, srv)

	drive.Call(t, conn, drive.Blob(0))
	drive.Recycled(t, r, testpb.Blobs_Call_FullMethodName)
	drive.Call(t, conn, drive.Blob(1))
}
