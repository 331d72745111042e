// Package replicate writes each chunk to its replicas in an errgroup, and waits for the group
// before the next Recv.
package replicate

import (
	"bytes"
	"errors"
	"io"
	"testing"

	"golang.org/x/sync/errgroup"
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
	replicas []io.Writer
}

func (s *server) writeAll(data []byte) error {
	var group errgroup.Group
	for _, replica := range s.replicas {
		group.Go(func() error {
			_, err := replica.Write(data)
			return err
		})
	}
	return group.Wait()
}

func (s *server) Upload(stream testpb.Blobs_UploadServer) error {
	for {
		msg, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			return stream.SendAndClose(&testpb.Blob{})
		}
		if err != nil {
			return err
		}
		if err := s.writeAll(msg.Data); err != nil {
			return status.Errorf(codes.Unavailable, "replicating %s: %v", msg.Note, err)
		}
	}
}

// Run uploads three chunks to two replicas.
func Run(t testing.TB) {
	r := rebuftest.New(t, rebuf.WithScopes(testpb.Blobs_Upload_FullMethodName))
	var east, west bytes.Buffer
	srv := grpc.NewServer(r.ServerOptions()...)
	testpb.RegisterBlobsServer(srv, &server{replicas: []io.Writer{&east, &west}})
	conn := drive.Serve(t, srv)

	drive.Upload(t, conn, 3)
	drive.Recycled(t, r, testpb.Blobs_Upload_FullMethodName)
	drive.Equal(t, east.Bytes(), drive.Payloads(3))
	drive.Equal(t, west.Bytes(), drive.Payloads(3))
}
