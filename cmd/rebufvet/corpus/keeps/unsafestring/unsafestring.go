// Package unsafestring stores documents as strings, but makes them with unsafe.String, so they are
// still the payloads.
package unsafestring

import (
	"context"
	"strings"
	"sync"
	"testing"
	"unsafe"

	"google.golang.org/grpc"

	"github.com/rebuf/rebuf"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/internal/drive"
	"github.com/rebuf/rebuf/internal/testpb"
	"github.com/rebuf/rebuf/rebuftest"
)

func asString(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) }

type server struct {
	testpb.UnimplementedBlobsServer
	mu   sync.Mutex
	docs []string
}

func (s *server) Call(_ context.Context, req *testpb.Blob) (*testpb.Blob, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.docs = append(s.docs, asString(req.Data))
	return &testpb.Blob{}, nil
}

func (s *server) Other(_ context.Context, req *testpb.Blob) (*testpb.Blob, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	var hits int64
	for _, doc := range s.docs {
		if strings.Contains(doc, req.Note) { // fault
			hits++
		}
	}
	return &testpb.Blob{Id: hits}, nil
}

// Run adds a document and searches it.
func Run(t testing.TB) {
	r := rebuftest.New(t, rebuf.WithScopes(testpb.Blobs_Call_FullMethodName))
	srv := grpc.NewServer(r.ServerOptions()...)
	testpb.RegisterBlobsServer(srv, &server{})
	conn := drive.Serve(t, srv)

	drive.Call(t, conn, drive.Blob(0))
	drive.Recycled(t, r, testpb.Blobs_Call_FullMethodName)
	drive.Other(t, conn, &testpb.Blob{Note: "val"})
}
