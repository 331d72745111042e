// Package chunks sends and hashes each chunk inside the loop over Chunks, and uses only the hash
// afterwards.
package chunks

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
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

func (s *server) Download(req *testpb.Blob, stream testpb.Blobs_DownloadServer) error {
	digest := sha256.New()
	for chunk, err := range s.recycler.Chunks(bytes.NewReader(s.file[req.Id:]), drive.Size) {
		if err != nil {
			return err
		}
		if err := stream.Send(&testpb.Blob{Data: chunk}); err != nil {
			return err
		}
		digest.Write(chunk)
	}
	return stream.Send(&testpb.Blob{Note: hex.EncodeToString(digest.Sum(nil))})
}

// Run downloads a file.
func Run(t testing.TB) {
	r := rebuftest.New(t, rebuf.WithScopes(testpb.Blobs_Download_FullMethodName))
	srv := grpc.NewServer(r.ServerOptions()...)
	testpb.RegisterBlobsServer(srv, &server{recycler: r, file: drive.Payloads(3)})
	conn := drive.Serve(t, srv)

	drive.Equal(t, drive.Download(t, conn, &testpb.Blob{}), drive.Payloads(3))
	drive.SentByReference(t, r, testpb.Blobs_Download_FullMethodName)
}
