// Package echo changes each payload in place and sends it back before the next Recv.
package echo

import (
	"bytes"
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
	for {
		msg, err := stream.Recv()
		if err == io.EOF { //nolint:errorlint // gRPC returns it bare
			return nil
		}
		if err != nil {
			return err
		}
		for i, c := range msg.Data {
			if 'a' <= c && c <= 'z' {
				msg.Data[i] = c - 'a' + 'A'
			}
		}
		if err := stream.Send(msg); err != nil {
			return err
		}
	}
}

// Run has three messages echoed in capitals.
func Run(t testing.TB) {
	r := rebuftest.New(t, rebuf.WithScopes(testpb.Blobs_Chat_FullMethodName))
	srv := grpc.NewServer(r.ServerOptions()...)
	testpb.RegisterBlobsServer(srv, &server{})
	conn := drive.Serve(t, srv)

	drive.Equal(t, drive.Chat(t, conn, 3), bytes.ToUpper(drive.Payloads(3)))
	drive.Recycled(t, r, testpb.Blobs_Chat_FullMethodName)
}
