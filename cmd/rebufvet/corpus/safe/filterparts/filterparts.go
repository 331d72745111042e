// Package filterparts sorts a whole borrowed request in place and returns some of its parts, which
// a response may hold.
package filterparts

import (
	"bytes"
	"context"
	"slices"
	"testing"

	"google.golang.org/grpc"

	"github.com/rebuf/rebuf"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/internal/drive"
	"github.com/rebuf/rebuf/internal/testpb"
	"github.com/rebuf/rebuf/rebuftest"
)

type server struct {
	testpb.UnimplementedBlobsServer
}

func (*server) Call(_ context.Context, req *testpb.Blob) (*testpb.Blob, error) {
	parts := slices.DeleteFunc(req.Parts, func(part *testpb.Blob) bool { return part.Id%2 == 1 })
	slices.SortFunc(parts, func(a, b *testpb.Blob) int { return bytes.Compare(b.Data, a.Data) })
	return &testpb.Blob{Note: req.Note, Parts: parts}, nil
}

// Run filters three parts.
func Run(t testing.TB) {
	r := rebuftest.New(t, rebuf.WithMessageScopes(testpb.Blobs_Call_FullMethodName))
	srv := grpc.NewServer(r.ServerOptions()...)
	testpb.RegisterBlobsServer(srv, &server{})
	conn := drive.Serve(t, srv)

	reply := drive.Call(t, conn, drive.Tree(3))
	drive.Recycled(t, r, testpb.Blobs_Call_FullMethodName)
	drive.Equal(t, reply.Parts[0].Data, drive.Payload(2))
}
