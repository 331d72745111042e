// Package recursivefold folds a stream by recursion, so it reads each chunk after all the later ones have arrived.
package recursivefold

import (
	"hash/crc32"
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

func fold(stream testpb.Blobs_UploadServer) uint32 {
	msg, err := stream.Recv()
	if err != nil {
		return 0
	}
	rest := fold(stream)
	return crc32.Update(rest, crc32.IEEETable, msg.Data) // fault
}

func (*server) Upload(stream testpb.Blobs_UploadServer) error {
	return stream.SendAndClose(&testpb.Blob{Id: int64(fold(stream))})
}

// Run uploads three chunks.
func Run(t testing.TB) {
	r := rebuftest.New(t, rebuf.WithScopes(testpb.Blobs_Upload_FullMethodName))
	s := &server{}
	srv := grpc.NewServer(r.ServerOptions()...)
	testpb.RegisterBlobsServer(srv, s)
	conn := drive.Serve(t, srv)

	drive.Upload(t, conn, 3)
}
