// Package smallcopy clones small values before it stores them, but takes large ones as they are to
// save the copy.
package smallcopy

import (
	"bytes"
	"context"
	"encoding/hex"
	"sync"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/rebuf/rebuf"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/internal/drive"
	"github.com/rebuf/rebuf/internal/testpb"
	"github.com/rebuf/rebuf/rebuftest"
)

const copyLimit = 4 << 10

func own(value []byte) []byte {
	if len(value) <= copyLimit {
		value = bytes.Clone(value)
	}
	return value
}

type server struct {
	testpb.UnimplementedBlobsServer
	values sync.Map
}

func (s *server) Call(_ context.Context, req *testpb.Blob) (*testpb.Blob, error) {
	s.values.Store(req.Note, own(req.Data))
	return &testpb.Blob{}, nil
}

func (s *server) Other(_ context.Context, req *testpb.Blob) (*testpb.Blob, error) {
	value, ok := s.values.Load(req.Note)
	if !ok {
		return nil, status.Error(codes.NotFound, req.Note)
	}
	return &testpb.Blob{Note: hex.EncodeToString(value.([]byte))}, nil // fault
}

// Run stores a large value and reads it back.
func Run(t testing.TB) {
	r := rebuftest.New(t, rebuf.WithScopes(testpb.Blobs_Call_FullMethodName))
	srv := grpc.NewServer(r.ServerOptions()...)
	testpb.RegisterBlobsServer(srv, &server{})
	conn := drive.Serve(t, srv)

	drive.Call(t, conn, drive.Blob(0))
	drive.Recycled(t, r, testpb.Blobs_Call_FullMethodName)
	drive.Other(t, conn, &testpb.Blob{Note: "blob0"})
}
