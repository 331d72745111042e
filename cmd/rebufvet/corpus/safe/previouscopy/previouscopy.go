// Package previouscopy compares each frame with the one before, which it has appended to a slice of
// its own.
package previouscopy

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
		if bytes.Equal(last, msg.Data) {
			continue
		}
		last = append(last[:0], msg.Data...)
		if err := stream.Send(&testpb.Blob{Data: last}); err != nil {
			return err
		}
	}
}

// Run sends three frames.
func Run(t testing.TB) {
	r := rebuftest.New(t, rebuf.WithScopes(testpb.Blobs_Chat_FullMethodName))
	srv := grpc.NewServer(r.ServerOptions()...)
	testpb.RegisterBlobsServer(srv, &server{})
	conn := drive.Serve(t, srv)

	drive.Equal(t, drive.Chat(t, conn, 3), drive.Payloads(3))
	drive.Recycled(t, r, testpb.Blobs_Chat_FullMethodName)
}
