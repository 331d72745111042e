// Package origin is a Blobs server that does not use rebuf, for the corpus's clients and proxies to
// call.
package origin

import (
	"context"
	"errors"
	"hash/crc32"
	"io"
	"testing"

	"google.golang.org/grpc"

	"github.com/rebuf/rebuf"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/internal/drive"
	"github.com/rebuf/rebuf/internal/testpb"
)

// Dial starts the server, and returns a client of it that uses the options, and then r.
//
// Call replies with the Blob of the request's Id. Download sends as many Blobs as that Id says,
// and Upload replies with the CRC-32 of its data as the Id.
func Dial(t testing.TB, r *rebuf.Recycler, opts ...grpc.DialOption) testpb.BlobsClient {
	t.Helper()
	srv := grpc.NewServer()
	testpb.RegisterBlobsServer(srv, &server{})
	return testpb.NewBlobsClient(drive.Serve(t, srv, append(opts, r.DialOptions()...)...))
}

type server struct {
	testpb.UnimplementedBlobsServer
}

func (*server) Call(_ context.Context, req *testpb.Blob) (*testpb.Blob, error) {
	return drive.Blob(int(req.Id)), nil
}

func (*server) Download(req *testpb.Blob, stream testpb.Blobs_DownloadServer) error {
	for id := range int(req.Id) {
		if err := stream.Send(drive.Blob(id)); err != nil {
			return err
		}
	}
	return nil
}

func (*server) Upload(stream testpb.Blobs_UploadServer) error {
	var sum uint32
	for {
		msg, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			return stream.SendAndClose(&testpb.Blob{Id: int64(sum)})
		}
		if err != nil {
			return err
		}
		sum = crc32.Update(sum, crc32.IEEETable, msg.Data)
	}
}
