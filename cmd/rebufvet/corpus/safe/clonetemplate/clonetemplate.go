// Package clonetemplate fills in a CloneIn of a shared template for its response, and keeps a
// string of the copy.
package clonetemplate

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
	template *testpb.Blob
	mu       sync.Mutex
	lastNote string
}

func (s *server) Call(ctx context.Context, req *testpb.Blob) (*testpb.Blob, error) {
	scope := rebuf.ScopeFrom(ctx)
	reply := rebuf.CloneIn(scope, s.template)
	reply.Data = req.Data
	for _, part := range reply.Parts {
		part.Id = req.Id
		part.Data = scope.Alloc(drive.Size)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	reply.Note, s.lastNote = s.lastNote, reply.Parts[0].Note
	return reply, nil
}

// Run makes two calls, of which the second returns the string.
func Run(t testing.TB) {
	r := rebuftest.New(t, rebuf.WithScopes(testpb.Blobs_Call_FullMethodName))
	srv := grpc.NewServer(r.ServerOptions()...)
	testpb.RegisterBlobsServer(srv, &server{template: drive.Tree(2)})
	conn := drive.Serve(t, srv)

	drive.Call(t, conn, drive.Blob(0))
	drive.Recycled(t, r, testpb.Blobs_Call_FullMethodName)
	reply := drive.Call(t, conn, drive.Blob(1))
	drive.Same(t, reply.Note, "blob0")
	drive.Equal(t, reply.Data, drive.Payload(1))
}
