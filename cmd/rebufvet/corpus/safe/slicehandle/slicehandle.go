// Package slicehandle uses a part of a Buffer after the Buffer's release, through a handle of its
// own from Slice.
package slicehandle

import (
	"bytes"
	"testing"

	"google.golang.org/grpc"

	"github.com/rebuf/rebuf"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/internal/drive"
	"github.com/rebuf/rebuf/internal/testpb"
	"github.com/rebuf/rebuf/rebuftest"
)

type server struct {
	testpb.UnimplementedBlobsServer
	recycler *rebuf.Recycler
	file     []byte
}

func (s *server) readFrom(offset int) (rebuf.Buffer, error) {
	whole, err := s.recycler.ReadAll(bytes.NewReader(s.file), len(s.file))
	if err != nil {
		return rebuf.Buffer{}, err
	}
	defer whole.Release()
	return whole.Slice(min(offset, whole.Len()), whole.Len()), nil
}

func (s *server) Download(req *testpb.Blob, stream testpb.Blobs_DownloadServer) error {
	tail, err := s.readFrom(int(req.Id))
	if err != nil {
		return err
	}
	defer tail.Release()
	return stream.Send(&testpb.Blob{Data: tail.Freeze()})
}

// Run downloads the second half of a file.
func Run(t testing.TB) {
	r := rebuftest.New(t, rebuf.WithScopes(testpb.Blobs_Download_FullMethodName))
	srv := grpc.NewServer(r.ServerOptions()...)
	testpb.RegisterBlobsServer(srv, &server{recycler: r, file: drive.Payloads(2)})
	conn := drive.Serve(t, srv)

	drive.Equal(t, drive.Download(t, conn, &testpb.Blob{Id: drive.Size}), drive.Payload(1))
	drive.SentByReference(t, r, testpb.Blobs_Download_FullMethodName)
}
