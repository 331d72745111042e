// Package scratch saves a finished payload's capacity, as b[:0], for the next call to format text
// in. That call writes to expired memory.
package scratch

import (
	"context"
	"fmt"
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
	free chan []byte
}

func (s *server) Call(_ context.Context, req *testpb.Blob) (*testpb.Blob, error) {
	var buf []byte
	select {
	case buf = <-s.free:
	default:
	}
	buf = append(buf, req.Note...) // fault
	buf = fmt.Appendf(buf, ":%08x", crc32.ChecksumIEEE(req.Data))
	reply := &testpb.Blob{Note: string(buf)}

	select {
	case s.free <- req.Data[:0]:
	default:
	}
	return reply, nil
}

// Run makes two calls.
func Run(t testing.TB) {
	r := rebuftest.New(t, rebuf.WithScopes(testpb.Blobs_Call_FullMethodName))
	srv := grpc.NewServer(r.ServerOptions()...)
	testpb.RegisterBlobsServer(srv, &server{free: make(chan []byte, 4)})
	conn := drive.Serve(t, srv)

	drive.Call(t, conn, drive.Blob(0))
	drive.Recycled(t, r, testpb.Blobs_Call_FullMethodName)
	drive.Call(t, conn, drive.Blob(1))
}
