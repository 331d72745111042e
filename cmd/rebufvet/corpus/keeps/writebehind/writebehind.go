// Package writebehind replies at once and writes the payload on a goroutine, which may get the disk
// only after the call has ended.
package writebehind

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

func (s *server) Call(_ context.Context, req *testpb.Blob) (*testpb.Blob, error) {
	s.writes.Add(1)
	go s.persist(req.Data)
	return &testpb.Blob{Id: req.Id}, nil
}

func (s *server) persist(data []byte) {
	defer s.writes.Done()
	s.diskMu.Lock()
	defer s.diskMu.Unlock()
	s.disk.Write(data) // fault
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
	drive.Recycled(t, r, testpb.Blobs_Call_FullMethodName)
	s.diskMu.Unlock()
	s.writes.Wait()
}
