// Package splitlines counts the lines of a stream. It carries an unfinished line over to the next
// chunk, but bytes.Split's pieces point into the old one.
package splitlines

import (
	"bytes"
	"errors"
	"io"
	"slices"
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

func (*server) Upload(stream testpb.Blobs_UploadServer) error {
	seen := map[string]int{}
	var partial []byte
	for {
		msg, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			return stream.SendAndClose(&testpb.Blob{Id: int64(len(seen))})
		}
		if err != nil {
			return err
		}
		lines := bytes.Split(msg.Data, []byte("\n"))
		lines[0] = slices.Concat(partial, lines[0]) // fault
		for _, line := range lines[:len(lines)-1] {
			seen[string(line)]++
		}
		partial = lines[len(lines)-1]
	}
}

// Run uploads text that is cut in the middle of a line.
func Run(t testing.TB) {
	r := rebuftest.New(t, rebuf.WithScopes(testpb.Blobs_Upload_FullMethodName))
	srv := grpc.NewServer(r.ServerOptions()...)
	testpb.RegisterBlobsServer(srv, &server{})
	conn := drive.Serve(t, srv)

	text := drive.Payload(0)
	drive.UploadAll(t, conn, &testpb.Blob{Data: text[:5000]}, &testpb.Blob{Data: text[5000:]})
}
