// Package downloadproxy relays a downstream stream's borrowed messages, each before it receives the
// next.
package downloadproxy

import (
	"errors"
	"io"
	"testing"

	"google.golang.org/grpc"

	"github.com/rebuf/rebuf"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/internal/drive"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/internal/origin"
	"github.com/rebuf/rebuf/internal/testpb"
	"github.com/rebuf/rebuf/rebuftest"
)

func relay[T any](from grpc.ServerStreamingClient[T], to grpc.ServerStreamingServer[T]) error {
	for {
		msg, err := from.Recv()
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return err
		}
		if err := to.Send(msg); err != nil {
			return err
		}
	}
}

type server struct {
	testpb.UnimplementedBlobsServer
	backend testpb.BlobsClient
}

func (s *server) Download(req *testpb.Blob, stream testpb.Blobs_DownloadServer) error {
	from, err := s.backend.Download(stream.Context(), req)
	if err != nil {
		return err
	}
	return relay(from, stream)
}

// Run downloads three chunks through the proxy.
func Run(t testing.TB) {
	r := rebuftest.New(t, rebuf.WithScopes(testpb.Blobs_Download_FullMethodName))
	srv := grpc.NewServer(r.ServerOptions()...)
	testpb.RegisterBlobsServer(srv, &server{backend: origin.Dial(t, r)})
	conn := drive.Serve(t, srv)

	drive.Equal(t, drive.Download(t, conn, &testpb.Blob{Id: 3}), drive.Payloads(3))
	drive.Recycled(t, r, testpb.Blobs_Download_FullMethodName)
}
