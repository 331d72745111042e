// Package cache puts each request's payload in a map, which a later call reads.
package cache

import (
	"context"
	"hash/crc32"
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

type server struct {
	testpb.UnimplementedBlobsServer
	mu    sync.Mutex
	blobs map[string][]byte
}

func (s *server) Call(_ context.Context, req *testpb.Blob) (*testpb.Blob, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.blobs[req.GetNote()] = req.GetData()
	return &testpb.Blob{}, nil
}

func (s *server) Other(_ context.Context, req *testpb.Blob) (*testpb.Blob, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	data, ok := s.blobs[req.GetNote()]
	if !ok {
		return nil, status.Errorf(codes.NotFound, "no blob %q", req.GetNote())
	}
	return &testpb.Blob{Id: int64(crc32.ChecksumIEEE(data))}, nil // fault
}

// Run stores a blob and asks for its checksum.
func Run(t testing.TB) {
	r := rebuftest.New(t, rebuf.WithScopes(testpb.Blobs_Call_FullMethodName))
	srv := grpc.NewServer(r.ServerOptions()...)
	testpb.RegisterBlobsServer(srv, &server{blobs: make(map[string][]byte)})
	conn := drive.Serve(t, srv)

	drive.Call(t, conn, drive.Blob(1))
	drive.Recycled(t, r, testpb.Blobs_Call_FullMethodName)
	drive.Other(t, conn, &testpb.Blob{Note: "blob1"})
}
