// Package buildstream builds each message of a stream in a scope of its own, which it closes after
// the Send.
package buildstream

import (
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
	recycler := rebuf.RecyclerFrom(stream.Context())
	for {
		req, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		_, scope := recycler.NewScope(stream.Context())
		err = stream.Send(page(scope, req.Data))
		scope.Close()
		if err != nil {
			return err
		}
	}
}

func page(scope *rebuf.Scope, data []byte) *testpb.Blob {
	blob := rebuf.NewIn[testpb.Blob](scope)
	blob.Data = rebuf.MakeIn[byte](scope, drive.Size)
	copy(blob.Data, data)
	blob.Parts = rebuf.MakeIn[*testpb.Blob](scope, 3)
	for i := range blob.Parts {
		blob.Parts[i] = rebuf.NewIn[testpb.Blob](scope)
		blob.Parts[i].Id = int64(i)
	}
	return blob
}

// Run exchanges three messages.
func Run(t testing.TB) {
	r := rebuftest.New(t, rebuf.WithScopes(testpb.Blobs_Chat_FullMethodName))
	srv := grpc.NewServer(r.ServerOptions()...)
	testpb.RegisterBlobsServer(srv, &server{})
	conn := drive.Serve(t, srv)

	got := drive.Chat(t, conn, 3)
	drive.Recycled(t, r, testpb.Blobs_Chat_FullMethodName)
	drive.Equal(t, got, drive.Payloads(3))
}
