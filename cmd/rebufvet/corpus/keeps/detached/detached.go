// Package detached calls Abandon on a context that has lost the call's values, and so its scope.
package detached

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
	mu     sync.Mutex
	latest []byte
}

func detach(context.Context) context.Context { return context.Background() }

func (s *server) Call(ctx context.Context, req *testpb.Blob) (*testpb.Blob, error) {
	ctx = detach(ctx)
	rebuf.ScopeFrom(ctx).Abandon()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.latest = req.Data
	return &testpb.Blob{}, nil
}

// Run stores a blob and reads it.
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
	t.Log(crc32.ChecksumIEEE(s.latest)) // fault
}
