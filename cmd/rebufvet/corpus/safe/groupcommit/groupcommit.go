// Package groupcommit sends each payload to a long-lived writer through a channel, and waits for
// the writer's answer before it returns.
package groupcommit

import (
	"bytes"
	"context"
	"io"
	"testing"

	"google.golang.org/grpc"

	"github.com/rebuf/rebuf"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/internal/drive"
	"github.com/rebuf/rebuf/internal/testpb"
	"github.com/rebuf/rebuf/rebuftest"
)

type write struct {
	data []byte
	done chan error
}

func writeAll(writes <-chan write, journal io.Writer) {
	for w := range writes {
		_, err := journal.Write(w.data)
		w.done <- err
	}
}

type server struct {
	testpb.UnimplementedBlobsServer
	writes chan<- write
}

func (s *server) Call(_ context.Context, req *testpb.Blob) (*testpb.Blob, error) {
	w := write{data: req.Data, done: make(chan error, 1)}
	s.writes <- w
	if err := <-w.done; err != nil {
		return nil, err
	}
	return &testpb.Blob{}, nil
}

// Run commits two writes.
func Run(t testing.TB) {
	r := rebuftest.New(t, rebuf.WithScopes(testpb.Blobs_Call_FullMethodName))
	var journal bytes.Buffer
	writes := make(chan write)
	defer close(writes)
	go writeAll(writes, &journal)

	srv := grpc.NewServer(r.ServerOptions()...)
	testpb.RegisterBlobsServer(srv, &server{writes: writes})
	conn := drive.Serve(t, srv)

	drive.Call(t, conn, drive.Blob(0))
	drive.Call(t, conn, drive.Blob(1))
	drive.Recycled(t, r, testpb.Blobs_Call_FullMethodName)
	drive.Equal(t, journal.Bytes(), drive.Payloads(2))
}
