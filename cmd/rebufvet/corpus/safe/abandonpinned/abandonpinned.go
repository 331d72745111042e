// Package abandonpinned stores the requests that ask to be pinned, and calls Abandon for just
// those.
package abandonpinned

import (
	"context"
	"hash/crc32"
	"strings"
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
	pinned sync.Map
}

func (s *server) Call(ctx context.Context, req *testpb.Blob) (*testpb.Blob, error) {
	if strings.HasPrefix(req.Note, "pin/") {
		rebuf.ScopeFrom(ctx).Abandon()
		s.pinned.Store(req.Note, req.Data)
	}
	return &testpb.Blob{Id: int64(crc32.ChecksumIEEE(req.Data))}, nil
}

// Run makes a call of each kind, and reads the pinned bytes.
func Run(t testing.TB) {
	r := rebuftest.New(t, rebuf.WithScopes(testpb.Blobs_Call_FullMethodName))
	s := &server{}
	srv := grpc.NewServer(r.ServerOptions()...)
	testpb.RegisterBlobsServer(srv, s)
	conn := drive.Serve(t, srv)

	drive.Call(t, conn, &testpb.Blob{Note: "pin/a", Data: drive.Payload(0)})
	drive.Call(t, conn, drive.Blob(1))
	drive.Recycled(t, r, testpb.Blobs_Call_FullMethodName)
	data, _ := s.pinned.Load("pin/a")
	drive.Equal(t, data.([]byte), drive.Payload(0))
}
