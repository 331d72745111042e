// Package buildresponse builds a tree for its response with NewIn and MakeIn, from optional parts
// and from the request's payloads.
package buildresponse

import (
	"context"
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

func (*server) Call(ctx context.Context, req *testpb.Blob) (*testpb.Blob, error) {
	return mirror(rebuf.ScopeFrom(ctx), req), nil
}

func mirror(scope *rebuf.Scope, from *testpb.Blob) *testpb.Blob {
	blob := rebuf.NewIn[testpb.Blob](scope)
	blob.Id, blob.Data = from.Id, from.Data
	if from.Note != "" {
		blob.Note = from.Note
	}
	if len(from.Data) == 0 {
		blob.Data = rebuf.MakeIn[byte](scope, 4)
		copy(blob.Data, "none")
	}
	if len(from.Parts) > 0 {
		blob.Parts = rebuf.MakeIn[*testpb.Blob](scope, len(from.Parts))[:0]
	}
	for _, part := range from.Parts {
		blob.Parts = append(blob.Parts, mirror(scope, part))
	}
	return blob
}

// Run has a tree mirrored.
func Run(t testing.TB) {
	r := rebuftest.New(t, rebuf.WithScopes(testpb.Blobs_Call_FullMethodName))
	srv := grpc.NewServer(r.ServerOptions()...)
	testpb.RegisterBlobsServer(srv, &server{})
	conn := drive.Serve(t, srv)

	reply := drive.Call(t, conn, drive.Tree(3))
	drive.Recycled(t, r, testpb.Blobs_Call_FullMethodName)
	drive.Equal(t, reply.Data, []byte("none"))
	drive.Equal(t, reply.Parts[2].Data, drive.Payload(2))
}
