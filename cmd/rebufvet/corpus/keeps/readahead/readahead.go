// Package readahead validates an upload's size two interfaces below the handler. The validator
// looks for the end before it hands over a chunk, and that Recv recycles the chunk.
package readahead

import (
	"crypto/sha256"
	"errors"
	"hash"
	"io"
	"testing"

	"google.golang.org/genproto/googleapis/bytestream"
	"google.golang.org/grpc"

	"github.com/rebuf/rebuf"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/internal/drive"
	"github.com/rebuf/rebuf/rebuftest"
)

const writeMethod = "/google.bytestream.ByteStream/Write"

type chunkReader interface{ next() ([]byte, error) }

type streamChunks struct {
	stream bytestream.ByteStream_WriteServer
}

func (c streamChunks) next() ([]byte, error) {
	req, err := c.stream.Recv()
	return req.GetData(), err
}

// A validator withholds the last chunk of an upload that has the wrong size.
type validator struct {
	chunkReader
	remaining int
	ahead     []byte
}

func (v *validator) next() (chunk []byte, err error) {
	if chunk = v.ahead; chunk == nil {
		if chunk, err = v.chunkReader.next(); err != nil {
			return nil, err
		}
	}
	v.remaining -= len(chunk)
	v.ahead, err = v.chunkReader.next()
	if errors.Is(err, io.EOF) && v.remaining == 0 {
		return chunk, nil
	}
	if err != nil {
		return nil, err
	}
	return chunk, nil
}

type blobAccess interface{ put(chunkReader) error }

type hashingAccess struct{ digest hash.Hash }

func (a hashingAccess) put(chunks chunkReader) error {
	for {
		chunk, err := chunks.next()
		if err != nil {
			return err
		}
		a.digest.Write(chunk) // fault
	}
}

type server struct {
	bytestream.UnimplementedByteStreamServer
	access blobAccess
}

func (s *server) Write(stream bytestream.ByteStream_WriteServer) error {
	err := s.access.put(&validator{chunkReader: streamChunks{stream}, remaining: 2 * drive.Size})
	if !errors.Is(err, io.EOF) {
		return err
	}
	return stream.SendAndClose(&bytestream.WriteResponse{})
}

// Run writes two chunks.
func Run(t testing.TB) {
	r := rebuftest.New(t, rebuf.WithScopes(writeMethod))
	srv := grpc.NewServer(r.ServerOptions()...)
	bytestream.RegisterByteStreamServer(srv, &server{access: hashingAccess{sha256.New()}})
	conn := drive.Serve(t, srv)

	drive.Write(t, conn, 2)
}
