// Package webhook makes each payload the body of an HTTP request, which waits in an outbox.
package webhook

import (
	"bytes"
	"context"
	"net/http"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/rebuf/rebuf"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/internal/drive"
	"github.com/rebuf/rebuf/internal/testpb"
	"github.com/rebuf/rebuf/rebuftest"
)

type server struct {
	testpb.UnimplementedBlobsServer
	outbox chan *http.Request
}

func (s *server) Call(_ context.Context, req *testpb.Blob) (*testpb.Blob, error) {
	hook, err := http.NewRequest(http.MethodPost, "/hooks/"+req.Note, bytes.NewReader(req.Data))
	if err != nil {
		return nil, status.Error(codes.InvalidArgument, err.Error())
	}
	select {
	case s.outbox <- hook:
		return &testpb.Blob{}, nil
	default:
		return nil, status.Error(codes.ResourceExhausted, "the outbox is full")
	}
}

// Run queues a hook, and then writes it to a buffer as a transport would to a socket.
func Run(t testing.TB) {
	r := rebuftest.New(t, rebuf.WithScopes(testpb.Blobs_Call_FullMethodName))
	outbox := make(chan *http.Request, 1)
	srv := grpc.NewServer(r.ServerOptions()...)
	testpb.RegisterBlobsServer(srv, &server{outbox: outbox})
	conn := drive.Serve(t, srv)

	drive.Call(t, conn, drive.Blob(0))
	drive.Recycled(t, r, testpb.Blobs_Call_FullMethodName)
	hook := <-outbox
	drive.Must(t, hook.Write(new(bytes.Buffer))) // fault
}
