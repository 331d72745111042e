// Package parallelparts hashes each chunk in an errgroup, salted with a note from the last message.
// It joins the goroutines, but only after later Recvs.
package parallelparts

import (
	"crypto/sha256"
	"errors"
	"io"
	"sync"
	"testing"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"

	"github.com/rebuf/rebuf"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/internal/drive"
	"github.com/rebuf/rebuf/internal/testpb"
	"github.com/rebuf/rebuf/rebuftest"
)

type server struct {
	testpb.UnimplementedBlobsServer
	sums sync.Map
}

func (s *server) Upload(stream testpb.Blobs_UploadServer) error {
	var group errgroup.Group
	var salt string
	salted := make(chan struct{})
	msg, err := stream.Recv()
	for ; err == nil; msg, err = stream.Recv() {
		salt = msg.Note
		id, data := msg.Id, msg.Data
		group.Go(func() error {
			<-salted
			s.sums.Store(id, sha256.Sum256(append([]byte(salt), data...))) // fault
			return nil
		})
	}
	close(salted)
	if !errors.Is(err, io.EOF) {
		return err
	}
	if err := group.Wait(); err != nil {
		return err
	}
	return stream.SendAndClose(&testpb.Blob{})
}

// Run uploads two chunks.
func Run(t testing.TB) {
	r := rebuftest.New(t, rebuf.WithScopes(testpb.Blobs_Upload_FullMethodName))
	srv := grpc.NewServer(r.ServerOptions()...)
	testpb.RegisterBlobsServer(srv, &server{})
	conn := drive.Serve(t, srv)

	drive.Upload(t, conn, 2)
}
