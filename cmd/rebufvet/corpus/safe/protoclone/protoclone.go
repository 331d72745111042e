// Package protoclone queues parts of whole borrowed messages, each after proto.Clone.
package protoclone

import (
	"errors"
	"io"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"github.com/rebuf/rebuf"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/internal/drive"
	"github.com/rebuf/rebuf/internal/testpb"
	"github.com/rebuf/rebuf/rebuftest"
)

type server struct {
	testpb.UnimplementedBlobsServer
	queue chan *testpb.Blob
}

func (s *server) Upload(stream testpb.Blobs_UploadServer) error {
	for {
		msg, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			return stream.SendAndClose(&testpb.Blob{})
		}
		if err != nil {
			return err
		}
		for _, part := range msg.GetParts() {
			s.queue <- proto.Clone(part).(*testpb.Blob)
		}
	}
}

// Run uploads two lists, and then drains the queue.
func Run(t testing.TB) {
	r := rebuftest.New(t, rebuf.WithMessageScopes(testpb.Blobs_Upload_FullMethodName))
	queue := make(chan *testpb.Blob, 8)
	srv := grpc.NewServer(r.ServerOptions()...)
	testpb.RegisterBlobsServer(srv, &server{queue: queue})
	conn := drive.Serve(t, srv)

	drive.UploadAll(t, conn, drive.Tree(2), drive.Tree(2))
	drive.Recycled(t, r, testpb.Blobs_Upload_FullMethodName)
	close(queue)
	for part := range queue {
		drive.Equal(t, part.Data, drive.Payload(int(part.Id)))
	}
}
