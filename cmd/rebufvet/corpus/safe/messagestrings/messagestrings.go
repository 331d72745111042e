// Package messagestrings stores strings and numbers from the parts of a whole borrowed message.
// Those are the program's own.
package messagestrings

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

type member struct {
	id   int64
	name string
}

type server struct {
	testpb.UnimplementedBlobsServer
	mu     sync.Mutex
	groups map[string][]member
}

func (s *server) Call(_ context.Context, req *testpb.Blob) (*testpb.Blob, error) {
	members := make([]member, 0, len(req.Parts))
	for _, part := range req.Parts {
		members = append(members, member{id: part.Id, name: part.Note})
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.groups[req.Note] = members
	return &testpb.Blob{}, nil
}

// Run registers a group and reads a member.
func Run(t testing.TB) {
	r := rebuftest.New(t, rebuf.WithMessageScopes(testpb.Blobs_Call_FullMethodName))
	s := &server{groups: map[string][]member{}}
	srv := grpc.NewServer(r.ServerOptions()...)
	testpb.RegisterBlobsServer(srv, s)
	conn := drive.Serve(t, srv)

	drive.Call(t, conn, drive.Tree(2))
	drive.Recycled(t, r, testpb.Blobs_Call_FullMethodName)
	drive.Same(t, s.groups["tree"][1], member{1, "blob1"})
}
