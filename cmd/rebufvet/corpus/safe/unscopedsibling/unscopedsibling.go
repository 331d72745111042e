// Package unscopedsibling has a method that keeps its payloads, but scopes only another, which
// shares its request type and a helper.
package unscopedsibling

import (
	"bytes"
	"context"
	"sync/atomic"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/rebuf/rebuf"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/internal/drive"
	"github.com/rebuf/rebuf/internal/testpb"
	"github.com/rebuf/rebuf/rebuftest"
)

type server struct {
	testpb.UnimplementedBlobsServer
	reference atomic.Pointer[[]byte]
}

func body(req *testpb.Blob) []byte { return bytes.TrimRight(req.GetData(), "\n") }

func (s *server) Other(_ context.Context, req *testpb.Blob) (*testpb.Blob, error) {
	reference := body(req)
	s.reference.Store(&reference)
	return &testpb.Blob{}, nil
}

func (s *server) Call(_ context.Context, req *testpb.Blob) (*testpb.Blob, error) {
	if reference := s.reference.Load(); reference == nil || !bytes.Equal(*reference, body(req)) {
		return nil, status.Error(codes.FailedPrecondition, "no match")
	}
	return &testpb.Blob{}, nil
}

// Run sets the reference and compares a payload with it.
func Run(t testing.TB) {
	r := rebuftest.New(t, rebuf.WithScopes(testpb.Blobs_Call_FullMethodName))
	srv := grpc.NewServer(r.ServerOptions()...)
	testpb.RegisterBlobsServer(srv, &server{})
	conn := drive.Serve(t, srv)

	drive.Other(t, conn, drive.Blob(0))
	drive.Call(t, conn, drive.Blob(0))
	drive.Recycled(t, r, testpb.Blobs_Call_FullMethodName)
}
