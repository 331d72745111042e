// Package cachedbuffer takes a Buffer out of its cache, and releases it before it has read the bytes.
package cachedbuffer

import (
	"context"
	"hash/crc32"
	"testing"

	"google.golang.org/grpc"

	"github.com/rebuf/rebuf"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/internal/drive"
	"github.com/rebuf/rebuf/internal/testpb"
	"github.com/rebuf/rebuf/rebuftest"
)

type server struct {
	testpb.UnimplementedBlobsServer
	pages map[int64]rebuf.Buffer
}

func (s *server) Call(_ context.Context, req *testpb.Blob) (*testpb.Blob, error) {
	page := s.pages[req.Id]
	data := page.Bytes()
	page.Release()
	return &testpb.Blob{Id: int64(crc32.ChecksumIEEE(data))}, nil // fault
}

// Run asks for the one page that is cached.
func Run(t testing.TB) {
	r := rebuftest.New(t, rebuf.WithScopes(testpb.Blobs_Call_FullMethodName))
	s := &server{}
	srv := grpc.NewServer(r.ServerOptions()...)
	testpb.RegisterBlobsServer(srv, s)
	conn := drive.Serve(t, srv)

	s.pages = map[int64]rebuf.Buffer{0: r.NewBuffer(40_000)}
	drive.Call(t, conn, drive.Blob(0))
}
