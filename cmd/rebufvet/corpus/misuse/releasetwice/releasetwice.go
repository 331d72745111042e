// Package releasetwice releases a Buffer when a read fails, but goes on to the release that every
// path has.
package releasetwice

import (
	"io"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/rebuf/rebuf"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/internal/drive"
	"github.com/rebuf/rebuf/internal/testpb"
	"github.com/rebuf/rebuf/rebuftest"
)

type server struct {
	testpb.UnimplementedBlobsServer
	recycler *rebuf.Recycler
	file     io.ReaderAt
}

func (s *server) Download(req *testpb.Blob, stream testpb.Blobs_DownloadServer) error {
	buf := s.recycler.NewBuffer(drive.Size)
	_, err := s.file.ReadAt(buf.Bytes(), req.Id)
	if err != nil {
		buf.Release()
		err = status.Error(codes.OutOfRange, err.Error())
	} else {
		err = stream.Send(&testpb.Blob{Data: buf.Freeze()})
	}
	buf.Release() // fault
	return err
}

// Run reads past the end of the file.
func Run(t testing.TB) {
	r := rebuftest.New(t, rebuf.WithScopes(testpb.Blobs_Download_FullMethodName))
	srv := grpc.NewServer(r.ServerOptions()...)
	testpb.RegisterBlobsServer(srv, &server{recycler: r, file: strings.NewReader("short")})
	conn := drive.Serve(t, srv)

	drive.Download(t, conn, &testpb.Blob{Id: 100})
}
