// Package hold returns a shared Buffer's bytes from a unary handler, through Hold of a new handle.
package hold

import (
	"bytes"
	"context"
	"testing"

	"google.golang.org/grpc"

	"github.com/rebuf/rebuf"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/internal/drive"
	"github.com/rebuf/rebuf/internal/testpb"
	"github.com/rebuf/rebuf/rebuftest"
)

type server struct {
	testpb.UnimplementedBlobsServer
	page rebuf.Buffer
}

func (s *server) Call(ctx context.Context, _ *testpb.Blob) (*testpb.Blob, error) {
	return &testpb.Blob{Data: rebuf.ScopeFrom(ctx).Hold(s.page.Ref())}, nil
}

// Run fetches the page twice, and then releases it.
func Run(t testing.TB) {
	r := rebuftest.New(t, rebuf.WithScopes(testpb.Blobs_Call_FullMethodName))
	page, err := r.ReadAll(bytes.NewReader(drive.Payload(0)), drive.Size)
	drive.Must(t, err)
	defer page.Release()

	srv := grpc.NewServer(r.ServerOptions()...)
	testpb.RegisterBlobsServer(srv, &server{page: page})
	conn := drive.Serve(t, srv)

	for range 2 {
		drive.Equal(t, drive.Call(t, conn, &testpb.Blob{}).Data, drive.Payload(0))
	}
	drive.SentByReference(t, r, testpb.Blobs_Call_FullMethodName)
}
