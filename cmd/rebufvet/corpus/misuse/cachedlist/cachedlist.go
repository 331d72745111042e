// Package cachedlist saves a list from MakeIn, although its elements are ordinary memory.
package cachedlist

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

type server struct {
	testpb.UnimplementedBlobsServer
	mu    sync.Mutex
	notes []string
}

func (s *server) Call(ctx context.Context, req *testpb.Blob) (*testpb.Blob, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	reply := &testpb.Blob{}
	for _, note := range s.notes {
		reply.Id += int64(note[0]) // fault
	}
	notes := rebuf.MakeIn[string](rebuf.ScopeFrom(ctx), 4)[:0]
	notes = append(notes, req.Note)
	s.notes = notes
	return reply, nil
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
