// Package tiered writes through a storage interface to two tiers. One copies the bytes, and the
// other holds on to them.
package tiered

import (
	"bytes"
	"context"
	"fmt"
	"hash/crc32"
	"sync"
	"testing"

	"google.golang.org/grpc"

	"github.com/rebuf/rebuf"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/internal/drive"
	"github.com/rebuf/rebuf/internal/testpb"
	"github.com/rebuf/rebuf/rebuftest"
)

type store interface {
	put(key string, value []byte)
}

type journal struct{ entries bytes.Buffer }

func (j *journal) put(key string, value []byte) { fmt.Fprintf(&j.entries, "%s %x\n", key, value) }

type memory map[string][]byte

func (m memory) put(key string, value []byte) { m[key] = value }

type tiers []store

func (ts tiers) put(key string, value []byte) {
	for _, tier := range ts {
		tier.put(key, value)
	}
}

type server struct {
	testpb.UnimplementedBlobsServer
	mu    sync.Mutex
	store store
}

func newServer(stores ...store) testpb.BlobsServer { return &server{store: tiers(stores)} }

func (s *server) Call(_ context.Context, req *testpb.Blob) (*testpb.Blob, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.store.put(req.Note, req.Data)
	return &testpb.Blob{}, nil
}

// Run stores a blob and reads it from the memory tier.
func Run(t testing.TB) {
	r := rebuftest.New(t, rebuf.WithScopes(testpb.Blobs_Call_FullMethodName))
	hot := memory{}
	srv := grpc.NewServer(r.ServerOptions()...)
	testpb.RegisterBlobsServer(srv, newServer(new(journal), hot))
	conn := drive.Serve(t, srv)

	drive.Call(t, conn, drive.Blob(0))
	drive.Recycled(t, r, testpb.Blobs_Call_FullMethodName)
	t.Log(crc32.ChecksumIEEE(hot["blob0"])) // fault
}
