// Package validated stores its payload after two recursive checks, which must not hide what follows them.
package validated

import (
	"context"
	"errors"
	"hash/crc32"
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
	mu     sync.Mutex
	latest []byte
}

func ids(parts []*testpb.Blob) (map[int64]bool, error) {
	seen := map[int64]bool{}
	for _, part := range parts {
		inner, err := ids(part.Parts)
		if err != nil || inner[part.Id] {
			return nil, errors.New("a part contains itself")
		}
		seen[part.Id] = true
	}
	return seen, nil
}

func (s *server) check(req *testpb.Blob) error {
	if _, err := ids(req.Parts[:len(req.Parts)/2]); err != nil {
		return err
	}
	if _, err := ids(req.Parts); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.latest = req.Data
	return nil
}

func (s *server) Call(_ context.Context, req *testpb.Blob) (*testpb.Blob, error) {
	return &testpb.Blob{}, s.check(req)
}

// Run stores a blob and reads it.
func Run(t testing.TB) {
	r := rebuftest.New(t, rebuf.WithScopes(testpb.Blobs_Call_FullMethodName))
	s := &server{}
	srv := grpc.NewServer(r.ServerOptions()...)
	testpb.RegisterBlobsServer(srv, s)
	conn := drive.Serve(t, srv)

	drive.Call(t, conn, drive.Blob(0))
	drive.Recycled(t, r, testpb.Blobs_Call_FullMethodName)
	s.mu.Lock()
	defer s.mu.Unlock()
	t.Log(crc32.ChecksumIEEE(s.latest)) // fault
}
