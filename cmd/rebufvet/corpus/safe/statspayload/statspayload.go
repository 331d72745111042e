// Package statspayload has a stats handler that reads a message during its InPayload event, and
// clones what it stores.
package statspayload

import (
	"context"
	"slices"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/stats"

	"github.com/rebuf/rebuf"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/internal/drive"
	"github.com/rebuf/rebuf/internal/testpb"
	"github.com/rebuf/rebuf/rebuftest"
)

type sampler struct{ samples chan []byte }

func (sampler) TagConn(ctx context.Context, _ *stats.ConnTagInfo) context.Context { return ctx }

func (sampler) HandleConn(context.Context, stats.ConnStats) {}

func (sampler) TagRPC(ctx context.Context, _ *stats.RPCTagInfo) context.Context { return ctx }

func (s sampler) HandleRPC(_ context.Context, event stats.RPCStats) {
	in, ok := event.(*stats.InPayload)
	if !ok {
		return
	}
	if blob, ok := in.Payload.(*testpb.Blob); ok {
		s.samples <- slices.Clone(blob.Data)
	}
}

type server struct {
	testpb.UnimplementedBlobsServer
}

func (*server) Call(_ context.Context, req *testpb.Blob) (*testpb.Blob, error) {
	return &testpb.Blob{Id: int64(len(req.Data))}, nil
}

// Run makes a call and reads its sample.
func Run(t testing.TB) {
	r := rebuftest.New(t, rebuf.WithScopes(testpb.Blobs_Call_FullMethodName))
	samples := make(chan []byte, 1)
	opts := []grpc.ServerOption{grpc.StatsHandler(sampler{samples})}
	srv := grpc.NewServer(append(opts, r.ServerOptions()...)...)
	testpb.RegisterBlobsServer(srv, &server{})
	conn := drive.Serve(t, srv)

	drive.Call(t, conn, drive.Blob(0))
	drive.Recycled(t, r, testpb.Blobs_Call_FullMethodName)
	drive.Equal(t, <-samples, drive.Payload(0))
}
