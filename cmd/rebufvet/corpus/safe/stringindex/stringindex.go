// Package stringindex indexes pieces of each payload. It splits without copying, but stores only
// strings made from the pieces.
package stringindex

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
	mu    sync.Mutex
	index map[string]string
}

func (s *server) Call(_ context.Context, req *testpb.Blob) (*testpb.Blob, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for line := range bytes.Lines(req.Data) {
		if key, value, ok := bytes.Cut(bytes.TrimSpace(line), []byte("=")); ok {
			s.index[string(key)] = string(value)
		}
	}
	return &testpb.Blob{}, nil
}

// Run indexes a payload and looks up its key.
func Run(t testing.TB) {
	r := rebuftest.New(t, rebuf.WithScopes(testpb.Blobs_Call_FullMethodName))
	s := &server{index: map[string]string{}}
	srv := grpc.NewServer(r.ServerOptions()...)
	testpb.RegisterBlobsServer(srv, s)
	conn := drive.Serve(t, srv)

	drive.Call(t, conn, drive.Blob(7))
	drive.Recycled(t, r, testpb.Blobs_Call_FullMethodName)
	drive.Same(t, s.index["key0007"], "val0007")
}
