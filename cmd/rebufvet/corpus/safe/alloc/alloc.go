// Package alloc builds its response in memory from Alloc, which lasts until the response has been
// encoded.
package alloc

import (
	"context"
	"encoding/hex"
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
	out := rebuf.ScopeFrom(ctx).Alloc(hex.EncodedLen(len(req.Data)))
	hex.Encode(out, req.Data)
	return &testpb.Blob{Data: out}, nil
}

// Run has a payload encoded.
func Run(t testing.TB) {
	r := rebuftest.New(t, rebuf.WithScopes(testpb.Blobs_Call_FullMethodName))
	srv := grpc.NewServer(r.ServerOptions()...)
	testpb.RegisterBlobsServer(srv, &server{})
	conn := drive.Serve(t, srv)

	reply := drive.Call(t, conn, drive.Blob(0))
	drive.Recycled(t, r, testpb.Blobs_Call_FullMethodName)
	drive.Equal(t, reply.Data, hex.AppendEncode(nil, drive.Payload(0)))
}
