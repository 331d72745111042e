// Package reusedmessage receives into one message again and again. RecvMsg replaces the payload, so
// the handler never sees an expired one.
package reusedmessage

import (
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
	var msg testpb.Blob
	var sum uint32
	for {
		err := stream.RecvMsg(&msg)
		if errors.Is(err, io.EOF) {
			return stream.SendAndClose(&testpb.Blob{Id: int64(sum)})
		}
		if err != nil {
			return err
		}
		sum = crc32.Update(sum, crc32.IEEETable, msg.Data)
	}
}

// Run uploads three chunks.
func Run(t testing.TB) {
	r := rebuftest.New(t, rebuf.WithScopes(testpb.Blobs_Upload_FullMethodName))
	srv := grpc.NewServer(r.ServerOptions()...)
	testpb.RegisterBlobsServer(srv, &server{})
	conn := drive.Serve(t, srv)

	reply := drive.Upload(t, conn, 3)
	drive.Recycled(t, r, testpb.Blobs_Upload_FullMethodName)
	drive.Same(t, uint32(reply.Id), crc32.ChecksumIEEE(drive.Payloads(3)))
}
