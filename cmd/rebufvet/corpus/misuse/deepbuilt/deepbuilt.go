// Package deepbuilt saves a node from far down in a chain that a recursion has built.
package deepbuilt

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
	mu   sync.Mutex
	leaf *testpb.Blob
}

func (s *server) Call(ctx context.Context, _ *testpb.Blob) (*testpb.Blob, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	sum := crc32.ChecksumIEEE(s.leaf.GetData()) // fault
	s.leaf = chain(rebuf.ScopeFrom(ctx), 4).Parts[0].Parts[0].Parts[0].Parts[0]
	return &testpb.Blob{Id: int64(sum)}, nil
}

func chain(scope *rebuf.Scope, depth int) *testpb.Blob {
	node := rebuf.NewIn[testpb.Blob](scope)
	node.Data = []byte("node")
	if depth > 0 {
		node.Parts = append(node.Parts, chain(scope, depth-1))
	}
	return node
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
