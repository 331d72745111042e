// Package cloneall replaces each field of a payload by a copy, and then keeps the list.
package cloneall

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
	mu  sync.Mutex
	row [][]byte
}

func (s *server) Call(_ context.Context, req *testpb.Blob) (*testpb.Blob, error) {
	fields := bytes.Fields(req.Data)
	for i, field := range fields {
		fields[i] = bytes.Clone(field)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.row = fields
	return &testpb.Blob{}, nil
}

// Run stores a row and reads it.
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
	t.Log(crc32.ChecksumIEEE(s.row[0]))
}
