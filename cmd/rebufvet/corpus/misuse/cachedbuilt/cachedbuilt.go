// Package cachedbuilt saves a struct from NewIn for the next call.
package cachedbuilt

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

type totals struct{ bytes, calls int64 }

type server struct {
	testpb.UnimplementedBlobsServer
	mu     sync.Mutex
	totals *totals
}

func (s *server) Call(ctx context.Context, req *testpb.Blob) (*testpb.Blob, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.totals == nil {
		s.totals = rebuf.NewIn[totals](rebuf.ScopeFrom(ctx))
	}
	s.totals.calls++ // fault
	s.totals.bytes += int64(len(req.Data))
	return &testpb.Blob{Id: s.totals.calls}, nil
}

// Run makes two calls.
func Run(t testing.TB) {
	r := rebuftest.New(t, rebuf.WithScopes(testpb.Blobs_Call_FullMethodName))
	srv := grpc.NewServer(r.ServerOptions()...)
	testpb.RegisterBlobsServer(srv, &server{})
	conn := drive.Serve(t, srv)

	drive.Call(t, conn, drive.Blob(0))
	drive.Recycled(t, r, testpb.Blobs_Call_FullMethodName)
	drive.Call(t, conn, drive.Blob(1))
}
