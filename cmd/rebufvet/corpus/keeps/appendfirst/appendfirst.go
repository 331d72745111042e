// Package appendfirst saves a copy for uploads of one chunk by appending the later chunks to the
// first, which has expired by then.
package appendfirst

import (
	"testing"

	"google.golang.org/genproto/googleapis/bytestream"
	"google.golang.org/grpc"

	"github.com/rebuf/rebuf"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/internal/drive"
	"github.com/rebuf/rebuf/rebuftest"
)

const writeMethod = "/google.bytestream.ByteStream/Write"

type server struct {
	bytestream.UnimplementedByteStreamServer
}

func (*server) Write(stream bytestream.ByteStream_WriteServer) error {
	var data []byte
	for finished := false; !finished; {
		req, err := stream.Recv()
		if err != nil {
			return err
		}
		if req.WriteOffset == 0 {
			data = req.Data
		} else {
			data = append(data, req.Data...) // fault
		}
		finished = req.FinishWrite
	}
	return stream.SendAndClose(&bytestream.WriteResponse{CommittedSize: int64(len(data))})
}

// Run writes two chunks.
func Run(t testing.TB) {
	r := rebuftest.New(t, rebuf.WithScopes(writeMethod))
	srv := grpc.NewServer(r.ServerOptions()...)
	bytestream.RegisterByteStreamServer(srv, &server{})
	conn := drive.Serve(t, srv)

	drive.Write(t, conn, 2)
}
