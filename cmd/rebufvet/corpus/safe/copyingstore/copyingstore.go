// Package copyingstore hands payloads to a storage interface, all of whose implementations copy
// them.
package copyingstore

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

type store interface {
	put(ctx context.Context, key string, value []byte) error
}

type memory map[string][]byte

func (m memory) put(_ context.Context, key string, value []byte) error {
	owned := make([]byte, len(value))
	copy(owned, value)
	m[key] = owned
	return nil
}

type prefixed struct {
	store
	prefix string
}

func (p prefixed) put(ctx context.Context, key string, value []byte) error {
	return p.store.put(ctx, p.prefix+key, value)
}

type server struct {
	testpb.UnimplementedBlobsServer
	mu    sync.Mutex
	store store
}

func newServer(backend store) testpb.BlobsServer { return &server{store: prefixed{backend, "cas/"}} }

func (s *server) Call(ctx context.Context, req *testpb.Blob) (*testpb.Blob, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return &testpb.Blob{}, s.store.put(ctx, req.Note, req.Data)
}

// Run stores a blob and reads it back.
func Run(t testing.TB) {
	r := rebuftest.New(t, rebuf.WithScopes(testpb.Blobs_Call_FullMethodName))
	backend := memory{}
	srv := grpc.NewServer(r.ServerOptions()...)
	testpb.RegisterBlobsServer(srv, newServer(backend))
	conn := drive.Serve(t, srv)

	drive.Call(t, conn, drive.Blob(0))
	drive.Recycled(t, r, testpb.Blobs_Call_FullMethodName)
	drive.Equal(t, backend["cas/blob0"], drive.Payload(0))
}
