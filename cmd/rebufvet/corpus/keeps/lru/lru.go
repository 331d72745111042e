// Package lru puts payloads in a generic list of recent values, which is built on container/list.
package lru

import (
	"container/list"
	"context"
	"encoding/base64"
	"sync"
	"testing"

	"google.golang.org/grpc"

	"github.com/rebuf/rebuf"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/internal/drive"
	"github.com/rebuf/rebuf/internal/testpb"
	"github.com/rebuf/rebuf/rebuftest"
)

type recent[V any] struct {
	mu    sync.Mutex
	order list.List
}

func (c *recent[V]) add(value V) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.order.PushFront(value)
	if c.order.Len() > 100 {
		c.order.Remove(c.order.Back())
	}
}

func (c *recent[V]) newest() V {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.order.Front().Value.(V)
}

type server struct {
	testpb.UnimplementedBlobsServer
	thumbnails recent[[]byte]
}

func (s *server) Call(_ context.Context, req *testpb.Blob) (*testpb.Blob, error) {
	s.thumbnails.add(req.Data[:min(len(req.Data), 256)])
	return &testpb.Blob{}, nil
}

// Run adds a thumbnail and encodes it.
func Run(t testing.TB) {
	r := rebuftest.New(t, rebuf.WithScopes(testpb.Blobs_Call_FullMethodName))
	s := &server{}
	srv := grpc.NewServer(r.ServerOptions()...)
	testpb.RegisterBlobsServer(srv, s)
	conn := drive.Serve(t, srv)

	drive.Call(t, conn, drive.Blob(0))
	drive.Recycled(t, r, testpb.Blobs_Call_FullMethodName)
	t.Log(base64.StdEncoding.EncodeToString(s.thumbnails.newest())) // fault
}
