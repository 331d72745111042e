// Package streamreader is an io.Reader over a stream. It holds the rest of a chunk in a field, but
// receives again only when that is empty.
package streamreader

import (
	"io"
	"testing"

	"google.golang.org/genproto/googleapis/bytestream"
	"google.golang.org/grpc"

	"github.com/rebuf/rebuf"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/internal/drive"
	"github.com/rebuf/rebuf/rebuftest"
)

const writeMethod = "/google.bytestream.ByteStream/Write"

type reader struct {
	stream bytestream.ByteStream_WriteServer
	rest   []byte
}

func (r *reader) Read(p []byte) (int, error) {
	for len(r.rest) == 0 {
		req, err := r.stream.Recv()
		if err != nil {
			return 0, err
		}
		r.rest = req.Data
	}
	n := copy(p, r.rest)
	r.rest = r.rest[n:]
	return n, nil
}

type server struct {
	bytestream.UnimplementedByteStreamServer
	blob []byte
}

func (s *server) Write(stream bytestream.ByteStream_WriteServer) (err error) {
	if s.blob, err = io.ReadAll(&reader{stream: stream}); err != nil {
		return err
	}
	return stream.SendAndClose(&bytestream.WriteResponse{CommittedSize: int64(len(s.blob))})
}

// Run writes three chunks.
func Run(t testing.TB) {
	r := rebuftest.New(t, rebuf.WithScopes(writeMethod))
	s := &server{}
	srv := grpc.NewServer(r.ServerOptions()...)
	bytestream.RegisterByteStreamServer(srv, s)
	conn := drive.Serve(t, srv)

	drive.Write(t, conn, 3)
	drive.Recycled(t, r, writeMethod)
	drive.Equal(t, s.blob, drive.Payloads(3))
}
