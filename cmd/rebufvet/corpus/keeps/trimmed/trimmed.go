// Package trimmed publishes a configuration through an atomic pointer. bytes.TrimSpace returns a
// part of the payload, not a copy.
package trimmed

import (
	"bytes"
	"context"
	"sync/atomic"
	"testing"

	"google.golang.org/grpc"

	"github.com/rebuf/rebuf"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/internal/drive"
	"github.com/rebuf/rebuf/internal/testpb"
	"github.com/rebuf/rebuf/rebuftest"
)

type config struct {
	version int64
	text    []byte
}

func (c *config) has(key string) bool {
	return bytes.Contains(c.text, []byte(key+"=")) // fault
}

type server struct {
	testpb.UnimplementedBlobsServer
	current atomic.Pointer[config]
}

func (s *server) Call(_ context.Context, req *testpb.Blob) (*testpb.Blob, error) {
	s.current.Store(&config{version: req.Id, text: bytes.TrimSpace(req.Data)})
	return &testpb.Blob{}, nil
}

// Run sets the configuration and looks up a key.
func Run(t testing.TB) {
	r := rebuftest.New(t, rebuf.WithScopes(testpb.Blobs_Call_FullMethodName))
	s := &server{}
	srv := grpc.NewServer(r.ServerOptions()...)
	testpb.RegisterBlobsServer(srv, s)
	conn := drive.Serve(t, srv)

	drive.Call(t, conn, drive.Blob(1))
	drive.Recycled(t, r, testpb.Blobs_Call_FullMethodName)
	drive.Same(t, s.current.Load().has("key0001"), true)
}
