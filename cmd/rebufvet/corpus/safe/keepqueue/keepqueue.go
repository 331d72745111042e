// Package keepqueue feeds a channel from a Recv loop, with a Loan that the consumer releases after
// its last use.
package keepqueue

import (
	"bytes"
	"errors"
	"io"
	"testing"

	"google.golang.org/grpc"

	"github.com/rebuf/rebuf"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/internal/drive"
	"github.com/rebuf/rebuf/internal/testpb"
	"github.com/rebuf/rebuf/rebuftest"
)

type job struct {
	msg  *testpb.Blob
	loan rebuf.Loan
}

type server struct {
	testpb.UnimplementedBlobsServer
	queue chan<- job
}

func (s *server) Upload(stream testpb.Blobs_UploadServer) error {
	scope := rebuf.ScopeFrom(stream.Context())
	for {
		msg, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			return stream.SendAndClose(&testpb.Blob{})
		}
		if err != nil {
			return err
		}
		s.queue <- job{msg, scope.Keep(msg)}
	}
}

func store(queue <-chan job, file *bytes.Buffer) {
	for j := range queue {
		file.Write(j.msg.Data)
		j.loan.Release()
	}
}

// Run uploads three chunks before the consumer gets to them.
func Run(t testing.TB) {
	r := rebuftest.New(t, rebuf.WithScopes(testpb.Blobs_Upload_FullMethodName))
	queue := make(chan job, 8)
	srv := grpc.NewServer(r.ServerOptions()...)
	testpb.RegisterBlobsServer(srv, &server{queue: queue})
	conn := drive.Serve(t, srv)

	drive.Upload(t, conn, 3)
	close(queue)
	var file bytes.Buffer
	store(queue, &file)
	drive.Recycled(t, r, testpb.Blobs_Upload_FullMethodName)
	drive.Equal(t, file.Bytes(), drive.Payloads(3))
}
