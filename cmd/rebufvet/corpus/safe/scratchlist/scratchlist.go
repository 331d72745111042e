// Package scratchlist reuses one list for the lines of each chunk. Its spare capacity holds expired ones, which
// are never read.
package scratchlist

import (
	"bytes"
	"errors"
	"hash/crc32"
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

func (*server) Upload(stream testpb.Blobs_UploadServer) error {
	var lines [][]byte
	var sum uint32
	for {
		msg, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			return stream.SendAndClose(&testpb.Blob{Id: int64(sum)})
		}
		if err != nil {
			return err
		}
		lines = lines[:0]
		for line := range bytes.Lines(msg.Data) {
			lines = append(lines, line)
		}
		for _, line := range lines {
			sum += crc32.ChecksumIEEE(line)
		}
	}
}

// Run uploads three chunks.
func Run(t testing.TB) {
	r := rebuftest.New(t, rebuf.WithScopes(testpb.Blobs_Upload_FullMethodName))
	s := &server{}
	srv := grpc.NewServer(r.ServerOptions()...)
	testpb.RegisterBlobsServer(srv, s)
	conn := drive.Serve(t, srv)

	drive.Upload(t, conn, 3)
	drive.Recycled(t, r, testpb.Blobs_Upload_FullMethodName)
}
