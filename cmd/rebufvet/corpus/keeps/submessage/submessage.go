// Package submessage remembers a request's first part, only for its note. That would do under
// WithScopes, but WithMessageScopes lends the struct too.
package submessage

import (
	"context"
	"strings"
	"sync/atomic"
	"testing"

	"google.golang.org/grpc"

	"github.com/rebuf/rebuf"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/internal/drive"
	"github.com/rebuf/rebuf/internal/testpb"
	"github.com/rebuf/rebuf/rebuftest"
)

type server struct {
	testpb.UnimplementedBlobsServer
	leader atomic.Pointer[testpb.Blob]
}

func (s *server) Call(_ context.Context, req *testpb.Blob) (*testpb.Blob, error) {
	if len(req.Parts) > 0 {
		s.leader.Store(req.Parts[0])
	}
	return &testpb.Blob{}, nil
}

func (s *server) Other(context.Context, *testpb.Blob) (*testpb.Blob, error) {
	return &testpb.Blob{Note: strings.ToUpper(s.leader.Load().GetNote())}, nil // fault
}

// Run sets the leader and asks for its name.
func Run(t testing.TB) {
	r := rebuftest.New(t, rebuf.WithMessageScopes(testpb.Blobs_Call_FullMethodName))
	srv := grpc.NewServer(r.ServerOptions()...)
	testpb.RegisterBlobsServer(srv, &server{})
	conn := drive.Serve(t, srv)

	drive.Call(t, conn, &testpb.Blob{Parts: []*testpb.Blob{{Note: "alpha"}, {Note: "beta"}}})
	drive.Recycled(t, r, testpb.Blobs_Call_FullMethodName)
	drive.Other(t, conn, &testpb.Blob{})
}
