// Package channel feeds a buffered channel from a Recv loop, so the next Recv recycles what is
// still waiting.
package channel

import (
	"crypto/sha256"
	"io"
	"testing"

	"google.golang.org/grpc"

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
		if err == io.EOF { //nolint:errorlint // gRPC returns it bare
			return stream.SendAndClose(&testpb.Blob{})
		} else if err != nil {
			return err
		}
		s.queue <- msg
	}
}

func index(queue <-chan *testpb.Blob, sums map[int64][sha256.Size]byte) {
	for msg := range queue {
		sums[msg.Id] = sha256.Sum256(msg.Data) // fault
	}
}

// Run uploads three chunks before the indexer gets to them.
func Run(t testing.TB) {
	r := rebuftest.New(t, rebuf.WithScopes(testpb.Blobs_Upload_FullMethodName))
	queue := make(chan *testpb.Blob, 16)
	srv := grpc.NewServer(r.ServerOptions()...)
	testpb.RegisterBlobsServer(srv, &server{queue: queue})
	conn := drive.Serve(t, srv)

	drive.Upload(t, conn, 3)
	close(queue)
	index(queue, map[int64][sha256.Size]byte{})
}
