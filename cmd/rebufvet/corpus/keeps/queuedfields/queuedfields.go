// Package queuedfields has go-grpc-middleware log each request to a logger that queues the fields.
package queuedfields

import (
	"context"
	"hash/crc32"
	"testing"

	"github.com/grpc-ecosystem/go-grpc-middleware/v2/interceptors/logging"
	"google.golang.org/grpc"

	"github.com/rebuf/rebuf"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/internal/drive"
	"github.com/rebuf/rebuf/internal/testpb"
	"github.com/rebuf/rebuf/rebuftest"
)

type server struct {
	testpb.UnimplementedBlobsServer
}

func (*server) Call(_ context.Context, req *testpb.Blob) (*testpb.Blob, error) {
	return &testpb.Blob{Data: req.Data}, nil
}

func checksums(queue chan []any) (sum uint32) {
	for len(queue) > 0 {
		for _, field := range <-queue {
			if blob, isBlob := field.(*testpb.Blob); isBlob {
				sum += crc32.ChecksumIEEE(blob.Data) // fault
			}
		}
	}
	return sum
}

// Run makes a call, and then reads the log.
func Run(t testing.TB) {
	r := rebuftest.New(t, rebuf.WithScopes(testpb.Blobs_Call_FullMethodName))
	queue := make(chan []any, 8)
	logger := logging.LoggerFunc(func(_ context.Context, _ logging.Level, _ string, fields ...any) { queue <- fields })
	events := logging.WithLogOnEvents(logging.PayloadReceived)
	own := []grpc.ServerOption{grpc.ChainUnaryInterceptor(logging.UnaryServerInterceptor(logger, events))}
	srv := grpc.NewServer(append(own, r.ServerOptions()...)...)
	testpb.RegisterBlobsServer(srv, &server{})
	conn := drive.Serve(t, srv)

	drive.Call(t, conn, drive.Blob(0))
	drive.Recycled(t, r, testpb.Blobs_Call_FullMethodName)
	t.Log(checksums(queue))
}
