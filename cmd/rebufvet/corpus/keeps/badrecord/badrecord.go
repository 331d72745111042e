// Package badrecord collects validation errors over a stream. Each points into its chunk, and is
// formatted only at the end.
package badrecord

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"testing"

	"google.golang.org/grpc"

	"github.com/rebuf/rebuf"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/internal/drive"
	"github.com/rebuf/rebuf/internal/testpb"
	"github.com/rebuf/rebuf/rebuftest"
)

type recordError struct{ key []byte }

func (e *recordError) Error() string {
	return fmt.Sprintf("unknown key %q", e.key) // fault
}

func validate(record []byte) error {
	if key, _, _ := bytes.Cut(record, []byte("=")); string(key) != "key0001" {
		return &recordError{key}
	}
	return nil
}

type server struct {
	testpb.UnimplementedBlobsServer
}

func (*server) Upload(stream testpb.Blobs_UploadServer) error {
	var problems error
	for {
		msg, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return err
		}
		problems = errors.Join(problems, validate(msg.Data))
	}
	reply := new(testpb.Blob)
	if problems != nil {
		reply.Note = problems.Error()
	}
	return stream.SendAndClose(reply)
}

// Run uploads a bad record and a good one.
func Run(t testing.TB) {
	r := rebuftest.New(t, rebuf.WithScopes(testpb.Blobs_Upload_FullMethodName))
	srv := grpc.NewServer(r.ServerOptions()...)
	testpb.RegisterBlobsServer(srv, &server{})
	conn := drive.Serve(t, srv)

	drive.Upload(t, conn, 2)
}
