// Package keptchunk looks at the first chunk of a file after the loop over Chunks has ended.
package keptchunk

import (
	"bytes"
	"net/http"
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

func (s *server) Download(_ *testpb.Blob, stream testpb.Blobs_DownloadServer) error {
	var first []byte
	var size int64
	for chunk, err := range s.recycler.Chunks(bytes.NewReader(s.file), drive.Size) {
		if err != nil {
			return err
		}
		if first == nil {
			first = chunk
		}
		size += int64(len(chunk))
	}
	return stream.Send(&testpb.Blob{Id: size, Note: http.DetectContentType(first)}) // fault
}

// Run asks for a file's size and type.
func Run(t testing.TB) {
	r := rebuftest.New(t, rebuf.WithScopes(testpb.Blobs_Download_FullMethodName))
	srv := grpc.NewServer(r.ServerOptions()...)
	testpb.RegisterBlobsServer(srv, &server{recycler: r, file: drive.Payloads(2)})
	conn := drive.Serve(t, srv)

	drive.Download(t, conn, &testpb.Blob{})
}
