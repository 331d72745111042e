// Package downloadahead relays a downstream stream one message behind, in a handler whose own
// stream lends nothing.
package downloadahead

import (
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

func (s *server) Download(req *testpb.Blob, stream testpb.Blobs_DownloadServer) error {
	from, err := s.backend.Download(stream.Context(), req)
	if err != nil {
		return err
	}
	first, err := from.Recv()
	if err != nil {
		return err
	}
	if _, err := from.Recv(); err != nil {
		return err
	}
	return stream.Send(&testpb.Blob{Id: int64(first.Data[0])}) // fault
}

// Run downloads through the proxy.
func Run(t testing.TB) {
	r := rebuftest.New(t, rebuf.WithScopes(testpb.Blobs_Download_FullMethodName))
	srv := grpc.NewServer(r.ServerOptions()...)
	testpb.RegisterBlobsServer(srv, &server{backend: origin.Dial(t, r)})
	drive.Download(t, drive.Serve(t, srv), &testpb.Blob{Id: 3})
}
