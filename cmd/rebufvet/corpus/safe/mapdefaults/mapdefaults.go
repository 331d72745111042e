// Package mapdefaults puts a payload in a maps.Clone of a shared map.
package mapdefaults

import (
	"context"
	"maps"
	"slices"
	"testing"

	"google.golang.org/grpc"

	"github.com/rebuf/rebuf"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/internal/drive"
	"github.com/rebuf/rebuf/internal/testpb"
	"github.com/rebuf/rebuf/rebuftest"
)

type server struct {
	testpb.UnimplementedBlobsServer
	defaults map[string][]byte
}

func (s *server) Call(_ context.Context, req *testpb.Blob) (*testpb.Blob, error) {
	fields := maps.Clone(s.defaults)
	fields["data"] = req.Data
	return &testpb.Blob{Data: slices.Concat(fields["header"], fields["data"])}, nil
}

// Run makes a call.
func Run(t testing.TB) {
	r := rebuftest.New(t, rebuf.WithScopes(testpb.Blobs_Call_FullMethodName))
	srv := grpc.NewServer(r.ServerOptions()...)
	testpb.RegisterBlobsServer(srv, &server{defaults: map[string][]byte{"header": drive.Payload(0)}})
	conn := drive.Serve(t, srv)

	reply := drive.Call(t, conn, drive.Blob(1))
	drive.Recycled(t, r, testpb.Blobs_Call_FullMethodName)
	drive.Equal(t, reply.Data, drive.Payloads(2))
}
