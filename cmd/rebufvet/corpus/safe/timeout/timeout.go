// Package timeout works on a goroutine, and leaves that running only if the call's context ends,
// when nothing is recycled.
package timeout

import (
	"context"
	"hash/crc32"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/status"

	"github.com/rebuf/rebuf"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/internal/drive"
	"github.com/rebuf/rebuf/internal/testpb"
	"github.com/rebuf/rebuf/rebuftest"
)

type server struct {
	testpb.UnimplementedBlobsServer
}

func (*server) Call(ctx context.Context, req *testpb.Blob) (*testpb.Blob, error) {
	done := make(chan uint32, 1)
	go func() { done <- crc32.ChecksumIEEE(req.Data) }()
	select {
	case sum := <-done:
		return &testpb.Blob{Id: int64(sum)}, nil
	case <-ctx.Done():
		return nil, status.FromContextError(ctx.Err()).Err()
	}
}

// Run asks for a checksum.
func Run(t testing.TB) {
	r := rebuftest.New(t, rebuf.WithScopes(testpb.Blobs_Call_FullMethodName))
	srv := grpc.NewServer(r.ServerOptions()...)
	testpb.RegisterBlobsServer(srv, &server{})
	conn := drive.Serve(t, srv)

	reply := drive.Call(t, conn, drive.Blob(0))
	drive.Recycled(t, r, testpb.Blobs_Call_FullMethodName)
	drive.Same(t, uint32(reply.Id), crc32.ChecksumIEEE(drive.Payload(0)))
}
