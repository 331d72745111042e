// Package clonecache is a cache that stores a bytes.Clone of each payload.
package clonecache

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
	blobs map[string][]byte
}

func (s *server) Call(_ context.Context, req *testpb.Blob) (*testpb.Blob, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.blobs[req.GetNote()] = bytes.Clone(req.GetData())
	return &testpb.Blob{}, nil
}

func (s *server) Other(_ context.Context, req *testpb.Blob) (*testpb.Blob, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return &testpb.Blob{Data: s.blobs[req.GetNote()]}, nil
}

// Run stores a blob and reads it back.
func Run(t testing.TB) {
	r := rebuftest.New(t, rebuf.WithScopes(testpb.Blobs_Call_FullMethodName))
	srv := grpc.NewServer(r.ServerOptions()...)
	testpb.RegisterBlobsServer(srv, &server{blobs: make(map[string][]byte)})
	conn := drive.Serve(t, srv)

	drive.Call(t, conn, drive.Blob(1))
	drive.Recycled(t, r, testpb.Blobs_Call_FullMethodName)
	drive.Equal(t, drive.Other(t, conn, &testpb.Blob{Note: "blob1"}).Data, drive.Payload(1))
}
