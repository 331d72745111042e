// Package uploadproxy forwards each message of an upload to another stream before it receives the
// next.
package uploadproxy

import (
	"errors"
	"hash/crc32"
	"io"
	"testing"

	"google.golang.org/grpc"

	"github.com/rebuf/rebuf"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/internal/drive"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/internal/origin"
	"github.com/rebuf/rebuf/internal/testpb"
	"github.com/rebuf/rebuf/rebuftest"
)

type server struct {
	testpb.UnimplementedBlobsServer
	backend testpb.BlobsClient
}

func (s *server) Upload(stream testpb.Blobs_UploadServer) error {
	out, err := s.backend.Upload(stream.Context())
	if err != nil {
		return err
	}
	for {
		msg, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return err
		}
		if err := out.Send(msg); err != nil {
			return err
		}
	}
	reply, err := out.CloseAndRecv()
	if err != nil {
		return err
	}
	return stream.SendAndClose(reply)
}

// Run uploads three chunks through the proxy.
func Run(t testing.TB) {
	r := rebuftest.New(t, rebuf.WithScopes(testpb.Blobs_Upload_FullMethodName))
	srv := grpc.NewServer(r.ServerOptions()...)
	testpb.RegisterBlobsServer(srv, &server{backend: origin.Dial(t, r)})
	conn := drive.Serve(t, srv)

	reply := drive.Upload(t, conn, 3)
	drive.Recycled(t, r, testpb.Blobs_Upload_FullMethodName)
	drive.Same(t, uint32(reply.Id), crc32.ChecksumIEEE(drive.Payloads(3)))
}
