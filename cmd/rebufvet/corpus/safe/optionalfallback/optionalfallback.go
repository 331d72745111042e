// Package optionalfallback queues the requests that it rejects, and may have an interceptor that turns errors into
// successes. Rebuf's options certainly come last, so rebuf sees the error and recycles nothing.
package optionalfallback

import (
	"context"
	"errors"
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
	rejected chan []byte
}

func (s *server) Call(_ context.Context, req *testpb.Blob) (*testpb.Blob, error) {
	if req.Id != 0 {
		s.rejected <- req.Data
		return nil, errors.New("unknown key")
	}
	return &testpb.Blob{Id: int64(crc32.ChecksumIEEE(req.Data))}, nil
}

func fallback(ctx context.Context, req any, _ *grpc.UnaryServerInfo, next grpc.UnaryHandler) (any, error) {
	if resp, err := next(ctx, req); err == nil {
		return resp, nil
	}
	return &testpb.Blob{}, nil
}

// Run has a request rejected, and then reads it.
func Run(t testing.TB) {
	r := rebuftest.New(t, rebuf.WithScopes(testpb.Blobs_Call_FullMethodName))
	var options []grpc.ServerOption
	if t.Name() != "" {
		options = append(options, grpc.ChainUnaryInterceptor(fallback))
	}
	srv := grpc.NewServer(append(options, r.ServerOptions()...)...)
	rejected := make(chan []byte, 1)
	testpb.RegisterBlobsServer(srv, &server{rejected: rejected})
	conn := drive.Serve(t, srv)

	drive.Call(t, conn, drive.Blob(1))
	drive.Call(t, conn, drive.Blob(0))
	drive.Recycled(t, r, testpb.Blobs_Call_FullMethodName)
	drive.Equal(t, <-rejected, drive.Payload(1))
}
