// Package sorted sorts the parts of its request in three ways, which only read them.
package sorted

import (
	"bytes"
	"context"
	"slices"
	"sort"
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

type byID []*testpb.Blob

func (b byID) Len() int           { return len(b) }
func (b byID) Swap(i, j int)      { b[i], b[j] = b[j], b[i] }
func (b byID) Less(i, j int) bool { return b[i].Id < b[j].Id }

func (*server) Call(_ context.Context, req *testpb.Blob) (*testpb.Blob, error) {
	parts := slices.Clone(req.Parts)
	sort.Sort(byID(parts))
	sort.Slice(parts, func(i, j int) bool { return parts[i].Note < parts[j].Note })
	slices.SortFunc(parts, func(a, b *testpb.Blob) int { return bytes.Compare(b.Data, a.Data) })
	return parts[0], nil
}

// Run asks for the greatest part.
func Run(t testing.TB) {
	r := rebuftest.New(t, rebuf.WithScopes(testpb.Blobs_Call_FullMethodName))
	srv := grpc.NewServer(r.ServerOptions()...)
	testpb.RegisterBlobsServer(srv, &server{})
	conn := drive.Serve(t, srv)

	reply := drive.Call(t, conn, drive.Tree(3))
	drive.Recycled(t, r, testpb.Blobs_Call_FullMethodName)
	drive.Equal(t, reply.Data, drive.Payload(2))
}
