// Package jsondecode stores a struct that it decodes from a payload. Its strings and its
// json.RawMessage are copies.
package jsondecode

import (
	"context"
	"encoding/json"
	"fmt"
	"sync/atomic"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/rebuf/rebuf"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/internal/drive"
	"github.com/rebuf/rebuf/internal/testpb"
	"github.com/rebuf/rebuf/rebuftest"
)

type manifest struct {
	Name   string          `json:"name"`
	Layers json.RawMessage `json:"layers"`
}

type server struct {
	testpb.UnimplementedBlobsServer
	latest atomic.Pointer[manifest]
}

func (s *server) Call(_ context.Context, req *testpb.Blob) (*testpb.Blob, error) {
	m := new(manifest)
	if err := json.Unmarshal(req.Data, m); err != nil {
		return nil, status.Errorf(codes.InvalidArgument, "manifest: %v", err)
	}
	s.latest.Store(m)
	return &testpb.Blob{}, nil
}

// Run stores a manifest and reads its layers.
func Run(t testing.TB) {
	r := rebuftest.New(t, rebuf.WithScopes(testpb.Blobs_Call_FullMethodName))
	s := &server{}
	srv := grpc.NewServer(r.ServerOptions()...)
	testpb.RegisterBlobsServer(srv, s)
	conn := drive.Serve(t, srv)

	layers := fmt.Appendf(nil, "[%q]", drive.Payload(0))
	drive.Call(t, conn, &testpb.Blob{Data: fmt.Appendf(nil, `{"name":"base","layers":%s}`, layers)})
	drive.Recycled(t, r, testpb.Blobs_Call_FullMethodName)
	drive.Equal(t, s.latest.Load().Layers, layers)
}
