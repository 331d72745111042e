// Package evicted caches a payload with its Loan, and remembers the bytes when it releases that.
package evicted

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
	mu      sync.Mutex
	latest  *entry
	history [][]byte
}

type entry struct {
	data []byte
	loan rebuf.Loan
}

func (s *server) Call(ctx context.Context, req *testpb.Blob) (*testpb.Blob, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.latest != nil {
		s.history = append(s.history, s.latest.data)
		s.latest.loan.Release()
	}
	s.latest = &entry{req.Data, rebuf.ScopeFrom(ctx).Keep(req)}
	return &testpb.Blob{}, nil
}

// Run stores two blobs, and reads the first from the history.
func Run(t testing.TB) {
	r := rebuftest.New(t, rebuf.WithScopes(testpb.Blobs_Call_FullMethodName))
	s := &server{}
	srv := grpc.NewServer(r.ServerOptions()...)
	testpb.RegisterBlobsServer(srv, s)
	conn := drive.Serve(t, srv)

	drive.Call(t, conn, drive.Blob(0))
	drive.Call(t, conn, drive.Blob(1))
	s.mu.Lock()
	defer s.mu.Unlock()
	s.latest.loan.Release()
	drive.Recycled(t, r, testpb.Blobs_Call_FullMethodName)
	t.Log(crc32.ChecksumIEEE(s.history[0])) // fault
}
