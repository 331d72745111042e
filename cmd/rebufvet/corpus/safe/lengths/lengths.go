// Package lengths collects a stream's messages, but afterwards reads only their notes and the
// lengths of their payloads.
package lengths

import (
	"errors"
	"fmt"
	"io"
	"strings"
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
	var received []*testpb.Blob
	for {
		msg, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return err
		}
		received = append(received, msg)
	}
	var summary []string
	for _, msg := range received {
		summary = append(summary, fmt.Sprintf("%s:%d", msg.GetNote(), len(msg.GetData())))
	}
	return stream.SendAndClose(&testpb.Blob{Note: strings.Join(summary, " ")})
}

// Run uploads two chunks.
func Run(t testing.TB) {
	r := rebuftest.New(t, rebuf.WithScopes(testpb.Blobs_Upload_FullMethodName))
	srv := grpc.NewServer(r.ServerOptions()...)
	testpb.RegisterBlobsServer(srv, &server{})
	conn := drive.Serve(t, srv)

	reply := drive.Upload(t, conn, 2)
	drive.Recycled(t, r, testpb.Blobs_Upload_FullMethodName)
	drive.Same(t, reply.Note, "blob0:32768 blob1:32768")
}
