// Package loantwice gives copies of one Loan to two consumers, and each releases it.
package loantwice

import (
	"context"
	"crypto/sha256"
	"testing"

	"google.golang.org/grpc"

	"github.com/rebuf/rebuf"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/internal/drive"
	"github.com/rebuf/rebuf/internal/testpb"
	"github.com/rebuf/rebuf/rebuftest"
)

type job struct {
	msg  *testpb.Blob
	loan rebuf.Loan
}

type server struct {
	testpb.UnimplementedBlobsServer
	archive, index chan job
}

func (s *server) Call(ctx context.Context, req *testpb.Blob) (*testpb.Blob, error) {
	j := job{req, rebuf.ScopeFrom(ctx).Keep(req)}
	s.archive <- j
	s.index <- j
	return &testpb.Blob{}, nil
}

// Run makes a call, and then does both consumers' work.
func Run(t testing.TB) {
	r := rebuftest.New(t, rebuf.WithScopes(testpb.Blobs_Call_FullMethodName))
	s := &server{archive: make(chan job, 1), index: make(chan job, 1)}
	srv := grpc.NewServer(r.ServerOptions()...)
	testpb.RegisterBlobsServer(srv, s)
	conn := drive.Serve(t, srv)

	drive.Call(t, conn, drive.Blob(0))
	archived := <-s.archive
	t.Log(sha256.Sum256(archived.msg.Data))
	archived.loan.Release()

	indexed := <-s.index
	t.Log(indexed.msg.Note)
	indexed.loan.Release() // fault
}
