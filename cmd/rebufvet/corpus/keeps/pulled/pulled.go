// Package pulled takes two chunks from an iterator over the stream, and then reads the first.
package pulled

import (
	"hash/crc32"
	"iter"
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
	next, stop := iter.Pull(func(yield func([]byte) bool) {
		for {
			msg, err := stream.Recv()
			if err != nil || !yield(msg.Data) {
				return
			}
		}
	})
	defer stop()
	header, _ := next()
	body, _ := next()
	sum := crc32.ChecksumIEEE(header) // fault
	return stream.SendAndClose(&testpb.Blob{Id: int64(crc32.Update(sum, crc32.IEEETable, body))})
}

// Run uploads two chunks.
func Run(t testing.TB) {
	r := rebuftest.New(t, rebuf.WithScopes(testpb.Blobs_Upload_FullMethodName))
	s := &server{}
	srv := grpc.NewServer(r.ServerOptions()...)
	testpb.RegisterBlobsServer(srv, s)
	conn := drive.Serve(t, srv)

	drive.Upload(t, conn, 2)
}
