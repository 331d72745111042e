// Package statsend has a harmless handler, and a stats handler that notes a stream's first message
// at InPayload and reads it at End.
package statsend

import (
	"context"
	"errors"
	"io"
	"net/http"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/stats"

	"github.com/rebuf/rebuf"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/internal/drive"
	"github.com/rebuf/rebuf/internal/testpb"
	"github.com/rebuf/rebuf/rebuftest"
)

type spanKey struct{}

type span struct{ first *testpb.Blob }

type tracer struct{ finished chan string }

func (tracer) TagConn(ctx context.Context, _ *stats.ConnTagInfo) context.Context { return ctx }

func (tracer) HandleConn(context.Context, stats.ConnStats) {}

func (tracer) TagRPC(ctx context.Context, _ *stats.RPCTagInfo) context.Context {
	return context.WithValue(ctx, spanKey{}, new(span))
}

func (tr tracer) HandleRPC(ctx context.Context, event stats.RPCStats) {
	sp := ctx.Value(spanKey{}).(*span)
	switch event := event.(type) {
	case *stats.InPayload:
		if sp.first == nil {
			sp.first, _ = event.Payload.(*testpb.Blob)
		}
	case *stats.End:
		tr.finished <- http.DetectContentType(sp.first.GetData()) // fault
	}
}

type server struct {
	testpb.UnimplementedBlobsServer
}

func (*server) Upload(stream testpb.Blobs_UploadServer) error {
	var size int64
	for {
		msg, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			return stream.SendAndClose(&testpb.Blob{Id: size})
		}
		if err != nil {
			return err
		}
		size += int64(len(msg.Data))
	}
}

// Run uploads two chunks and waits for the span.
func Run(t testing.TB) {
	r := rebuftest.New(t, rebuf.WithScopes(testpb.Blobs_Upload_FullMethodName))
	finished := make(chan string, 1)
	opts := []grpc.ServerOption{grpc.StatsHandler(tracer{finished})}
	srv := grpc.NewServer(append(opts, r.ServerOptions()...)...)
	testpb.RegisterBlobsServer(srv, &server{})
	conn := drive.Serve(t, srv)

	drive.Upload(t, conn, 2)
	t.Log(<-finished)
}
