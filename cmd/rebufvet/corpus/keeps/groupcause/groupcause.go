// Package groupcause saves the bytes in an error that an errgroup has made the cause of its
// context.
package groupcause

import (
	"context"
	"hash/crc32"
	"sync"
	"testing"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"

	"github.com/rebuf/rebuf"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/internal/drive"
	"github.com/rebuf/rebuf/internal/testpb"
	"github.com/rebuf/rebuf/rebuftest"
)

// A shardError says which bytes could not be written.
type shardError struct{ shard []byte }

func (*shardError) Error() string { return "the replica is unavailable" }

type server struct {
	testpb.UnimplementedBlobsServer
	mu   sync.Mutex
	last []byte
}

func (s *server) Call(ctx context.Context, req *testpb.Blob) (*testpb.Blob, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	sum := crc32.ChecksumIEEE(s.last) // fault
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return &shardError{req.Data} })
	if group.Wait() != nil {
		s.last = context.Cause(ctx).(*shardError).shard //nolint:errorlint // it is not wrapped
	}
	return &testpb.Blob{Id: int64(sum)}, nil
}

// Run makes two calls.
func Run(t testing.TB) {
	r := rebuftest.New(t, rebuf.WithScopes(testpb.Blobs_Call_FullMethodName))
	srv := grpc.NewServer(r.ServerOptions()...)
	testpb.RegisterBlobsServer(srv, &server{})
	conn := drive.Serve(t, srv)

	drive.Call(t, conn, drive.Blob(0))
	drive.Recycled(t, r, testpb.Blobs_Call_FullMethodName)
	drive.Call(t, conn, drive.Blob(1))
}
