// Package commithooks stages each message as a closure, and runs the closures when the stream
// commits.
package commithooks

import (
	"bytes"
	"errors"
	"io"
	"sync"
	"testing"

	"google.golang.org/grpc"

	"github.com/rebuf/rebuf"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/internal/drive"
	"github.com/rebuf/rebuf/internal/testpb"
	"github.com/rebuf/rebuf/rebuftest"
)

type transaction struct{ steps []func() }

func (tx *transaction) onCommit(step func()) { tx.steps = append(tx.steps, step) }

func (tx *transaction) commit() {
	for _, step := range tx.steps {
		step()
	}
}

type server struct {
	testpb.UnimplementedBlobsServer
	table sync.Map
}

func (s *server) Upload(stream testpb.Blobs_UploadServer) error {
	var tx transaction
	for {
		msg, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			tx.commit()
			return stream.SendAndClose(&testpb.Blob{})
		}
		if err != nil {
			return err
		}
		tx.onCommit(func() {
			s.table.Store(msg.Note, bytes.Clone(msg.Data)) // fault
		})
	}
}

// Run commits two rows.
func Run(t testing.TB) {
	r := rebuftest.New(t, rebuf.WithScopes(testpb.Blobs_Upload_FullMethodName))
	srv := grpc.NewServer(r.ServerOptions()...)
	testpb.RegisterBlobsServer(srv, &server{})
	conn := drive.Serve(t, srv)

	drive.Upload(t, conn, 2)
}
