// Package asynclog logs a part of each payload through a slog.Handler that queues records and
// formats them later.
package asynclog

import (
	"context"
	"io"
	"log/slog"
	"testing"

	"google.golang.org/grpc"

	"github.com/rebuf/rebuf"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/internal/drive"
	"github.com/rebuf/rebuf/internal/testpb"
	"github.com/rebuf/rebuf/rebuftest"
)

type queuedHandler struct {
	slog.Handler
	queue chan slog.Record
}

func (h queuedHandler) Handle(_ context.Context, record slog.Record) error {
	h.queue <- record.Clone()
	return nil
}

func (h queuedHandler) flush(ctx context.Context) error {
	for len(h.queue) > 0 {
		if err := h.Handler.Handle(ctx, <-h.queue); err != nil { // fault
			return err
		}
	}
	return nil
}

type server struct {
	testpb.UnimplementedBlobsServer
	logger *slog.Logger
}

func (s *server) Call(ctx context.Context, req *testpb.Blob) (*testpb.Blob, error) {
	s.logger.InfoContext(ctx, "received", "name", req.Note, "start", req.Data[:min(len(req.Data), 32)])
	return &testpb.Blob{}, nil
}

// Run makes a call and flushes the log.
func Run(t testing.TB) {
	r := rebuftest.New(t, rebuf.WithScopes(testpb.Blobs_Call_FullMethodName))
	handler := queuedHandler{slog.NewTextHandler(io.Discard, nil), make(chan slog.Record, 64)}
	srv := grpc.NewServer(r.ServerOptions()...)
	testpb.RegisterBlobsServer(srv, &server{logger: slog.New(handler)})
	conn := drive.Serve(t, srv)

	drive.Call(t, conn, drive.Blob(0))
	drive.Recycled(t, r, testpb.Blobs_Call_FullMethodName)
	drive.Must(t, handler.flush(t.Context()))
}
