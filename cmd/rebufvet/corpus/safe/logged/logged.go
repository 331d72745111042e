// Package logged passes payloads to log and to slog's own handler, which format them before they
// return.
package logged

import (
	"context"
	"log"
	"log/slog"
	"strings"
	"testing"

	"google.golang.org/grpc"

	"github.com/rebuf/rebuf"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/internal/drive"
	"github.com/rebuf/rebuf/internal/testpb"
	"github.com/rebuf/rebuf/rebuftest"
)

type server struct {
	testpb.UnimplementedBlobsServer
	logger *slog.Logger
	debug  *log.Logger
}

func (s *server) Call(ctx context.Context, req *testpb.Blob) (*testpb.Blob, error) {
	s.logger.InfoContext(ctx, "received", "name", req.Note, "start", req.Data[:min(len(req.Data), 7)])
	s.debug.Printf("request: %v", req)
	return &testpb.Blob{}, nil
}

// Run makes a call and searches the log.
func Run(t testing.TB) {
	r := rebuftest.New(t, rebuf.WithScopes(testpb.Blobs_Call_FullMethodName))
	var out strings.Builder
	srv := grpc.NewServer(r.ServerOptions()...)
	testpb.RegisterBlobsServer(srv, &server{logger: slog.New(slog.NewTextHandler(&out, nil)), debug: log.New(&out, "", 0)})
	conn := drive.Serve(t, srv)

	drive.Call(t, conn, drive.Blob(0))
	drive.Recycled(t, r, testpb.Blobs_Call_FullMethodName)
	drive.Same(t, strings.Contains(out.String(), `start="key0000"`), true)
}
