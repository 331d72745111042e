// Package cachedalloc renders a page into memory from Alloc, and saves it for later calls.
package cachedalloc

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
	mu   sync.Mutex
	page []byte
}

func (s *server) Call(ctx context.Context, _ *testpb.Blob) (*testpb.Blob, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.page == nil {
		s.page = rebuf.ScopeFrom(ctx).Alloc(drive.Size)
		copy(s.page, "<html>")
	}
	return &testpb.Blob{Id: int64(crc32.ChecksumIEEE(s.page))}, nil // fault
}

// Run asks for the page's checksum twice.
func Run(t testing.TB) {
	r := rebuftest.New(t, rebuf.WithScopes(testpb.Blobs_Call_FullMethodName))
	srv := grpc.NewServer(r.ServerOptions()...)
	testpb.RegisterBlobsServer(srv, &server{})
	conn := drive.Serve(t, srv)

	drive.Call(t, conn, &testpb.Blob{})
	drive.Recycled(t, r, testpb.Blobs_Call_FullMethodName)
	drive.Call(t, conn, &testpb.Blob{})
}
