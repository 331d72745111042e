// Package recovered saves the payload that its parser panicked with, and succeeds.
package recovered

import (
	"bytes"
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
	mu       sync.Mutex
	rejected []byte
}

type malformed struct{ input []byte }

func parse(input []byte) {
	if !bytes.HasPrefix(input, []byte("MAGIC")) {
		panic(malformed{input})
	}
}

func (s *server) Call(_ context.Context, req *testpb.Blob) (resp *testpb.Blob, _ error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	defer func() {
		if failure, ok := recover().(malformed); ok {
			s.rejected = failure.input
			resp = &testpb.Blob{Note: "rejected"}
		}
	}()
	parse(req.Data)
	return &testpb.Blob{}, nil
}

// Run sends a bad input, and looks at it later.
func Run(t testing.TB) {
	r := rebuftest.New(t, rebuf.WithScopes(testpb.Blobs_Call_FullMethodName))
	s := &server{}
	srv := grpc.NewServer(r.ServerOptions()...)
	testpb.RegisterBlobsServer(srv, s)
	conn := drive.Serve(t, srv)

	drive.Call(t, conn, drive.Blob(0))
	drive.Recycled(t, r, testpb.Blobs_Call_FullMethodName)
	s.mu.Lock()
	defer s.mu.Unlock()
	t.Log(crc32.ChecksumIEEE(s.rejected)) // fault
}
