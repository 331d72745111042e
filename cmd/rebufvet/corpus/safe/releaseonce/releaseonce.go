// Package releaseonce ends a Loan from two places, of which an atomic flag lets only the first through.
package releaseonce

import (
	"context"
	"hash/crc32"
	"sync/atomic"
	"testing"

	"google.golang.org/grpc"

	"github.com/rebuf/rebuf"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/internal/drive"
	"github.com/rebuf/rebuf/internal/testpb"
	"github.com/rebuf/rebuf/rebuftest"
)

type lease struct {
	loan  rebuf.Loan
	ended atomic.Bool
}

func (l *lease) end() {
	if l.ended.CompareAndSwap(false, true) {
		l.loan.Release()
	}
}

type server struct {
	testpb.UnimplementedBlobsServer
}

func (*server) Call(ctx context.Context, req *testpb.Blob) (*testpb.Blob, error) {
	l := &lease{loan: rebuf.ScopeFrom(ctx).Keep(req)}
	defer l.end()
	sum := crc32.ChecksumIEEE(req.Data)
	l.end()
	return &testpb.Blob{Id: int64(sum)}, nil
}

// Run has a blob checksummed.
func Run(t testing.TB) {
	r := rebuftest.New(t, rebuf.WithScopes(testpb.Blobs_Call_FullMethodName))
	srv := grpc.NewServer(r.ServerOptions()...)
	testpb.RegisterBlobsServer(srv, new(server))
	reply := drive.Call(t, drive.Serve(t, srv), drive.Blob(1))
	drive.Same(t, reply.Id, int64(crc32.ChecksumIEEE(drive.Payload(1))))
	drive.Recycled(t, r, testpb.Blobs_Call_FullMethodName)
}
