// Package middleware serves behind go-grpc-middleware's interceptors, which log each message with slog. Only another
// server, which is not scoped, has a logger that queues its fields.
package middleware

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"testing"

	"github.com/grpc-ecosystem/go-grpc-middleware/v2/interceptors"
	"github.com/grpc-ecosystem/go-grpc-middleware/v2/interceptors/logging"
	"github.com/grpc-ecosystem/go-grpc-middleware/v2/interceptors/recovery"
	"github.com/grpc-ecosystem/go-grpc-middleware/v2/interceptors/selector"
	"github.com/grpc-ecosystem/go-grpc-middleware/v2/interceptors/validator"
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

func adapt(logger *slog.Logger) logging.Logger {
	return logging.LoggerFunc(func(ctx context.Context, level logging.Level, msg string, fields ...any) {
		logger.Log(ctx, slog.Level(level), msg, fields...)
	})
}

func isLogged(_ context.Context, call interceptors.CallMeta) bool { return call.Method != "Other" }

func options() []grpc.ServerOption {
	logger := adapt(slog.New(slog.NewJSONHandler(io.Discard, nil)))
	events := logging.WithLogOnEvents(logging.PayloadReceived, logging.PayloadSent, logging.FinishCall)
	return []grpc.ServerOption{
		grpc.ChainUnaryInterceptor(
			selector.UnaryServerInterceptor(logging.UnaryServerInterceptor(logger, events), selector.MatchFunc(isLogged)),
			validator.UnaryServerInterceptor(),
			recovery.UnaryServerInterceptor(),
		),
		grpc.ChainStreamInterceptor(logging.StreamServerInterceptor(logger, events), recovery.StreamServerInterceptor()),
	}
}

func adminServer() *grpc.Server {
	queue := make(chan []any, 8)
	logger := logging.LoggerFunc(func(_ context.Context, _ logging.Level, _ string, fields ...any) { queue <- fields })
	return grpc.NewServer(grpc.ChainUnaryInterceptor(logging.UnaryServerInterceptor(logger)))
}

// Run makes a call and an upload.
func Run(t testing.TB) {
	defer adminServer().Stop()
	r := rebuftest.New(t, rebuf.WithScopes(testpb.Blobs_Call_FullMethodName, testpb.Blobs_Upload_FullMethodName))
	srv := grpc.NewServer(append(options(), r.ServerOptions()...)...)
	testpb.RegisterBlobsServer(srv, &server{})
	conn := drive.Serve(t, srv)

	drive.Equal(t, drive.Call(t, conn, drive.Blob(0)).Data, drive.Payload(0))
	drive.Recycled(t, r, testpb.Blobs_Call_FullMethodName)
	drive.Same(t, drive.Upload(t, conn, 3).Id, 3*drive.Size)
}
