// Package debounce saves a draft once edits have stopped, from a time.AfterFunc that holds the last
// request.
package debounce

import (
	"context"
	"sync"
	"testing"
	"time"

	"google.golang.org/grpc"

	"github.com/rebuf/rebuf"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/internal/drive"
	"github.com/rebuf/rebuf/internal/testpb"
	"github.com/rebuf/rebuf/rebuftest"
)

type server struct {
	testpb.UnimplementedBlobsServer
	mu    sync.Mutex
	timer *time.Timer
	saved chan string
}

func (s *server) Call(_ context.Context, req *testpb.Blob) (*testpb.Blob, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.timer != nil {
		s.timer.Stop()
	}
	s.timer = time.AfterFunc(time.Hour, func() {
		s.saved <- string(req.Data) // fault
	})
	return &testpb.Blob{}, nil
}

func (s *server) saveNow() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.timer.Reset(0)
	return <-s.saved
}

// Run makes an edit and forces the save.
func Run(t testing.TB) {
	r := rebuftest.New(t, rebuf.WithScopes(testpb.Blobs_Call_FullMethodName))
	s := &server{saved: make(chan string)}
	srv := grpc.NewServer(r.ServerOptions()...)
	testpb.RegisterBlobsServer(srv, s)
	conn := drive.Serve(t, srv)

	drive.Call(t, conn, drive.Blob(0))
	drive.Recycled(t, r, testpb.Blobs_Call_FullMethodName)
	t.Log(len(s.saveNow()))
}
