// Package batcher gathers requests and writes them two at a time, so the call that fills a batch
// reads the one before it.
package batcher

import (
	"bytes"
	"context"
	"io"
	"sync"
	"testing"

	"google.golang.org/grpc"

	"github.com/rebuf/rebuf"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/internal/drive"
	"github.com/rebuf/rebuf/internal/testpb"
	"github.com/rebuf/rebuf/rebuftest"
)

type batcher struct {
	mu      sync.Mutex
	pending []*testpb.Blob
	out     io.Writer
}

func (b *batcher) add(blob *testpb.Blob) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.pending = append(b.pending, blob)
	if len(b.pending) < 2 {
		return nil
	}
	batch := b.pending
	b.pending = nil
	for _, item := range batch {
		if _, err := b.out.Write(item.Data); err != nil { // fault
			return err
		}
	}
	return nil
}

type server struct {
	testpb.UnimplementedBlobsServer
	batches *batcher
}

func (s *server) Call(_ context.Context, req *testpb.Blob) (*testpb.Blob, error) {
	return &testpb.Blob{}, s.batches.add(req)
}

// Run fills one batch.
func Run(t testing.TB) {
	r := rebuftest.New(t, rebuf.WithScopes(testpb.Blobs_Call_FullMethodName))
	srv := grpc.NewServer(r.ServerOptions()...)
	testpb.RegisterBlobsServer(srv, &server{batches: &batcher{out: new(bytes.Buffer)}})
	conn := drive.Serve(t, srv)

	drive.Call(t, conn, drive.Blob(0))
	drive.Recycled(t, r, testpb.Blobs_Call_FullMethodName)
	drive.Call(t, conn, drive.Blob(1))
}
