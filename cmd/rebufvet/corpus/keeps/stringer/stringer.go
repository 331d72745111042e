// Package stringer logs a value whose String method remembers the payload.
package stringer

import (
	"context"
	"fmt"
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
	mu    sync.Mutex
	shown []byte
}

type preview struct {
	s    *server
	data []byte
}

func (p preview) String() string {
	p.s.shown = p.data
	return fmt.Sprintf("%d bytes", len(p.data))
}

func (s *server) Call(_ context.Context, req *testpb.Blob) (*testpb.Blob, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return &testpb.Blob{Note: fmt.Sprint("got ", preview{s, req.Data})}, nil
}

// Run makes a call, and reads what was shown.
func Run(t testing.TB) {
	r := rebuftest.New(t, rebuf.WithScopes(testpb.Blobs_Call_FullMethodName))
	s := &server{}
	srv := grpc.NewServer(r.ServerOptions()...)
	testpb.RegisterBlobsServer(srv, s)
	conn := drive.Serve(t, srv)

	drive.Call(t, conn, drive.Blob(0))
	drive.Recycled(t, r, testpb.Blobs_Call_FullMethodName)
	s.mu.Lock()
	defer s.mu.Unlock()
	t.Log(crc32.ChecksumIEEE(s.shown)) // fault
}
