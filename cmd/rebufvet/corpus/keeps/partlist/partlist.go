// Package partlist merges the parts of a stream's messages into one list. Under WithMessageScopes
// each Recv recycles the parts that came before.
package partlist

import (
	"errors"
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
	var all []*testpb.Blob
	for {
		msg, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return err
		}
		all = append(all, msg.Parts...)
	}
	var names strings.Builder
	for _, part := range all {
		names.WriteString(part.Note) // fault
	}
	return stream.SendAndClose(&testpb.Blob{Note: names.String()})
}

// Run uploads two lists of names.
func Run(t testing.TB) {
	r := rebuftest.New(t, rebuf.WithMessageScopes(testpb.Blobs_Upload_FullMethodName))
	srv := grpc.NewServer(r.ServerOptions()...)
	testpb.RegisterBlobsServer(srv, &server{})
	conn := drive.Serve(t, srv)

	list := &testpb.Blob{Parts: []*testpb.Blob{{Note: "alpha"}, {Note: "beta"}}}
	drive.UploadAll(t, conn, list, list)
}
