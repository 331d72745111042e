// Package previous drops repeated frames by comparing each with the one before, which its Recv has
// just recycled.
package previous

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

type server struct {
	testpb.UnimplementedBlobsServer
}

func (*server) Chat(stream testpb.Blobs_ChatServer) error {
	var last []byte
	for {
		msg, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		if bytes.Equal(last, msg.Data) { // fault
			continue
		}
		last = msg.Data
		if err := stream.Send(&testpb.Blob{Id: msg.Id}); err != nil {
			return err
		}
	}
}

// Run sends two frames.
func Run(t testing.TB) {
	r := rebuftest.New(t, rebuf.WithScopes(testpb.Blobs_Chat_FullMethodName))
	srv := grpc.NewServer(r.ServerOptions()...)
	testpb.RegisterBlobsServer(srv, &server{})
	conn := drive.Serve(t, srv)

	drive.Chat(t, conn, 2)
}
