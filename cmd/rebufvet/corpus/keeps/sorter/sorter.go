// Package sorter sorts with a sort.Interface whose Less remembers an element.
package sorter

import (
	"context"
	"hash/crc32"
	"sort"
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
	mu   sync.Mutex
	last []byte
}

type byID struct {
	parts  []*testpb.Blob
	server *server
}

func (b byID) Len() int      { return len(b.parts) }
func (b byID) Swap(i, j int) { b.parts[i], b.parts[j] = b.parts[j], b.parts[i] }

func (b byID) Less(i, j int) bool {
	b.server.last = b.parts[i].Data
	return b.parts[i].Id < b.parts[j].Id
}

func (s *server) Call(_ context.Context, req *testpb.Blob) (*testpb.Blob, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	sum := crc32.ChecksumIEEE(s.last) // fault
	sort.Sort(byID{req.Parts, s})
	return &testpb.Blob{Id: int64(sum)}, nil
}

// Run makes two calls.
func Run(t testing.TB) {
	r := rebuftest.New(t, rebuf.WithScopes(testpb.Blobs_Call_FullMethodName))
	srv := grpc.NewServer(r.ServerOptions()...)
	testpb.RegisterBlobsServer(srv, &server{})
	conn := drive.Serve(t, srv)

	drive.Call(t, conn, drive.Tree(2))
	drive.Recycled(t, r, testpb.Blobs_Call_FullMethodName)
	drive.Call(t, conn, drive.Tree(2))
}
