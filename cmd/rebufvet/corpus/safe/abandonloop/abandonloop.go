// Package abandonloop streams most uploads, but collects the chunks of those that ask for it. It
// calls Abandon before the second Recv.
package abandonloop

import (
	"bytes"
	"errors"
	"io"
	"testing"

	"google.golang.org/grpc"

	"github.com/rebuf/rebuf"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/internal/drive"
	"github.com/rebuf/rebuf/internal/testpb"
	"github.com/rebuf/rebuf/rebuftest"
)

func collect(stream testpb.Blobs_UploadServer, first *testpb.Blob) error {
	rebuf.ScopeFrom(stream.Context()).Abandon()
	chunks := [][]byte{first.Data}
	for {
		msg, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			return stream.SendAndClose(&testpb.Blob{Data: bytes.Join(chunks, nil)})
		}
		if err != nil {
			return err
		}
		chunks = append(chunks, msg.Data)
	}
}

type server struct {
	testpb.UnimplementedBlobsServer
}

func (*server) Upload(stream testpb.Blobs_UploadServer) error {
	msg, err := stream.Recv()
	if err == nil && msg.Note == "collect" {
		return collect(stream, msg)
	}
	var size int64
	for ; err == nil; msg, err = stream.Recv() {
		size += int64(len(msg.Data))
	}
	if !errors.Is(err, io.EOF) {
		return err
	}
	return stream.SendAndClose(&testpb.Blob{Id: size})
}

// Run makes an upload of each kind.
func Run(t testing.TB) {
	r := rebuftest.New(t, rebuf.WithScopes(testpb.Blobs_Upload_FullMethodName))
	srv := grpc.NewServer(r.ServerOptions()...)
	testpb.RegisterBlobsServer(srv, &server{})
	conn := drive.Serve(t, srv)

	reply := drive.UploadAll(t, conn, &testpb.Blob{Note: "collect", Data: drive.Payload(0)}, drive.Blob(1), drive.Blob(2))
	drive.Equal(t, reply.Data, drive.Payloads(3))
	drive.Upload(t, conn, 3)
	drive.Recycled(t, r, testpb.Blobs_Upload_FullMethodName)
}
