// Package gather starts a goroutine for each part, and takes as many results.
package gather

import (
	"context"
	"hash/crc32"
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
	sums := make(chan uint32)
	for _, part := range req.Parts {
		go func() { sums <- crc32.ChecksumIEEE(part.Data) }()
	}
	resp := &testpb.Blob{}
	for range req.Parts {
		resp.Id += int64(<-sums)
	}
	return resp, nil
}

// Run sends a blob with parts.
func Run(t testing.TB) {
	r := rebuftest.New(t, rebuf.WithScopes(testpb.Blobs_Call_FullMethodName))
	s := &server{}
	srv := grpc.NewServer(r.ServerOptions()...)
	testpb.RegisterBlobsServer(srv, s)
	conn := drive.Serve(t, srv)

	drive.Call(t, conn, drive.Tree(3))
	drive.Recycled(t, r, testpb.Blobs_Call_FullMethodName)
}
