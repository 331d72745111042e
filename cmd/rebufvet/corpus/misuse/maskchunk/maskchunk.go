// Package maskchunk masks each chunk in place, although Chunks yields frozen bytes.
package maskchunk

import (
	"bytes"
	"testing"

	"google.golang.org/grpc"

	"github.com/rebuf/rebuf"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/internal/drive"
	"github.com/rebuf/rebuf/internal/testpb"
	"github.com/rebuf/rebuf/rebuftest"
)

func mask(data []byte, key byte) {
	for i := range data {
		data[i] ^= key // fault
	}
}

type server struct {
	testpb.UnimplementedBlobsServer
	recycler *rebuf.Recycler
	file     []byte
}

func (s *server) Download(req *testpb.Blob, stream testpb.Blobs_DownloadServer) error {
	for chunk, err := range s.recycler.Chunks(bytes.NewReader(s.file), drive.Size) {
		if err != nil {
			return err
		}
		mask(chunk, byte(req.Id))
		if err := stream.Send(&testpb.Blob{Data: chunk}); err != nil {
			return err
		}
	}
	return nil
}

// Run downloads a masked file.
func Run(t testing.TB) {
	r := rebuftest.New(t, rebuf.WithScopes(testpb.Blobs_Download_FullMethodName))
	srv := grpc.NewServer(r.ServerOptions()...)
	testpb.RegisterBlobsServer(srv, &server{recycler: r, file: drive.Payloads(2)})
	conn := drive.Serve(t, srv)

	drive.Download(t, conn, &testpb.Blob{Id: 0x5a})
}
