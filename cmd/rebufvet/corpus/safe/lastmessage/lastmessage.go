// Package lastmessage stores a stream's last message, which stays valid for good.
package lastmessage

import (
	"errors"
	"io"
	"sync/atomic"
	"testing"

	"google.golang.org/grpc"

	"github.com/rebuf/rebuf"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/internal/drive"
	"github.com/rebuf/rebuf/internal/testpb"
	"github.com/rebuf/rebuf/rebuftest"
)

type server struct {
	testpb.UnimplementedBlobsServer
	checkpoint atomic.Pointer[testpb.Blob]
}

func (s *server) Upload(stream testpb.Blobs_UploadServer) error {
	var latest *testpb.Blob
	for {
		msg, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return err
		}
		latest = msg
	}
	s.checkpoint.Store(latest)
	return stream.SendAndClose(&testpb.Blob{})
}

// Run uploads three checkpoints and reads the last.
func Run(t testing.TB) {
	r := rebuftest.New(t, rebuf.WithScopes(testpb.Blobs_Upload_FullMethodName))
	s := &server{}
	srv := grpc.NewServer(r.ServerOptions()...)
	testpb.RegisterBlobsServer(srv, s)
	conn := drive.Serve(t, srv)

	drive.Upload(t, conn, 3)
	drive.Recycled(t, r, testpb.Blobs_Upload_FullMethodName)
	drive.Equal(t, s.checkpoint.Load().Data, drive.Payload(2))
}
