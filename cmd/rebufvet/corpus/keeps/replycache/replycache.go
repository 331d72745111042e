// Package replycache is a read-through cache. It fetches with the handler's own context, so the
// reply that it stores is borrowed.
package replycache

import (
	"context"
	"sync"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"github.com/rebuf/rebuf"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/internal/drive"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/internal/origin"
	"github.com/rebuf/rebuf/internal/testpb"
	"github.com/rebuf/rebuf/rebuftest"
)

type server struct {
	testpb.UnimplementedBlobsServer
	backend testpb.BlobsClient
	replies sync.Map
}

func (s *server) Call(ctx context.Context, req *testpb.Blob) (*testpb.Blob, error) {
	if cached, ok := s.replies.Load(req.Id); ok {
		return proto.CloneOf(cached.(*testpb.Blob)), nil // fault
	}
	reply, err := s.backend.Call(ctx, &testpb.Blob{Id: req.Id})
	if err != nil {
		return nil, err
	}
	s.replies.Store(req.Id, reply)
	return reply, nil
}

// Run has a miss and then a hit.
func Run(t testing.TB) {
	r := rebuftest.New(t, rebuf.WithScopes(testpb.Blobs_Call_FullMethodName))
	srv := grpc.NewServer(r.ServerOptions()...)
	testpb.RegisterBlobsServer(srv, &server{backend: origin.Dial(t, r)})
	conn := drive.Serve(t, srv)

	drive.Call(t, conn, &testpb.Blob{Id: 1})
	drive.Recycled(t, r, testpb.Blobs_Call_FullMethodName)
	drive.Call(t, conn, &testpb.Blob{Id: 1})
}
