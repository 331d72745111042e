// Package latebuilder reads a struct from NewIn in a goroutine that outlives the call.
package latebuilder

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
	resume chan struct{}
	sums   chan uint32
}

func (s *server) Call(ctx context.Context, _ *testpb.Blob) (*testpb.Blob, error) {
	reply := rebuf.NewIn[testpb.Blob](rebuf.ScopeFrom(ctx))
	reply.Data = drive.Payload(0)
	go func() {
		<-s.resume
		s.sums <- crc32.ChecksumIEEE(reply.Data) // fault
	}()
	return reply, nil
}

// Run lets the goroutine go on once the call is over.
func Run(t testing.TB) {
	r := rebuftest.New(t, rebuf.WithScopes(testpb.Blobs_Call_FullMethodName))
	s := &server{resume: make(chan struct{}), sums: make(chan uint32)}
	srv := grpc.NewServer(r.ServerOptions()...)
	testpb.RegisterBlobsServer(srv, s)
	conn := drive.Serve(t, srv)

	drive.Call(t, conn, drive.Blob(0))
	drive.Recycled(t, r, testpb.Blobs_Call_FullMethodName)
	close(s.resume)
	<-s.sums
}
