// Package keepbehind writes behind on a goroutine that outlives the call, under a Loan.
package keepbehind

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
	writes sync.WaitGroup
	diskMu sync.Mutex
	disk   bytes.Buffer
}

func (s *server) Call(ctx context.Context, req *testpb.Blob) (*testpb.Blob, error) {
	loan := rebuf.ScopeFrom(ctx).Keep(req)
	s.writes.Go(func() {
		defer loan.Release()
		s.diskMu.Lock()
		defer s.diskMu.Unlock()
		s.disk.Write(req.Data)
	})
	return &testpb.Blob{}, nil
}

// Run makes a call while the disk is busy.
func Run(t testing.TB) {
	r := rebuftest.New(t, rebuf.WithScopes(testpb.Blobs_Call_FullMethodName))
	s := &server{}
	srv := grpc.NewServer(r.ServerOptions()...)
	testpb.RegisterBlobsServer(srv, s)
	conn := drive.Serve(t, srv)

	s.diskMu.Lock()
	drive.Call(t, conn, drive.Blob(0))
	s.diskMu.Unlock()
	s.writes.Wait()
	drive.Recycled(t, r, testpb.Blobs_Call_FullMethodName)
	drive.Equal(t, s.disk.Bytes(), drive.Payload(0))
}
