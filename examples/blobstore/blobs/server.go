package blobs

import (
	"context"
	"errors"
	"io"
	"os"

	"google.golang.org/genproto/googleapis/bytestream"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/rebuf/rebuf"
)

// Server is a bytestream.ByteStreamServer for the files in one folder.
type Server struct {
	folder   folder
	recycler *rebuf.Recycler
}

// NewServer serves root, which the caller closes after the last call has
// ended. r is the Recycler that configured the gRPC server, or nil.
func NewServer(root *os.Root, r *rebuf.Recycler) *Server {
	return &Server{folder: folder{root: root, uploading: map[string]bool{}}, recycler: r}
}

// Read streams a file from read_offset, up to read_limit bytes if that is not 0.
func (s *Server) Read(req *bytestream.ReadRequest, stream bytestream.ByteStream_ReadServer) error {
	name, offset, limit := req.GetResourceName(), req.GetReadOffset(), req.GetReadLimit()
	if limit < 0 {
		return status.Errorf(codes.InvalidArgument, "read_limit %d is negative", limit)
	}
	file, size, err := s.folder.open(name)
	if err != nil {
		return err
	}
	defer file.Close()
	if offset < 0 || offset > size {
		return status.Errorf(codes.OutOfRange, "read_offset %d is outside %q, which has %d bytes", offset, name, size)
	}
	length := size - offset
	if limit > 0 {
		length = min(length, limit)
	}

	for chunk, err := range chunks(s.recycler, io.NewSectionReader(file, offset, length)) {
		if err != nil {
			return fileStatus(name, err)
		}
		if err := stream.Send(&bytestream.ReadResponse{Data: chunk}); err != nil {
			return err
		}
	}
	return nil
}

// Write stores a file. It appears under its name, replacing any earlier one,
// only on finish_write. A stream that ends sooner can be resumed from the size
// that QueryWriteStatus reports, or restarted from 0.
func (s *Server) Write(stream bytestream.ByteStream_WriteServer) error {
	req, err := stream.Recv()
	if errors.Is(err, io.EOF) {
		return status.Error(codes.InvalidArgument, "the stream ended before its first request")
	}
	if err != nil {
		return err
	}
	up, err := s.folder.beginUpload(req.GetResourceName(), req.GetWriteOffset())
	if err != nil {
		return err
	}
	defer up.close()

	for {
		if err := apply(up, req); err != nil {
			return err
		}
		finished := req.GetFinishWrite()
		req, err = stream.Recv() // ends the loan of the previous request's data
		switch {
		case errors.Is(err, io.EOF):
			return stream.SendAndClose(&bytestream.WriteResponse{CommittedSize: up.size})
		case err != nil:
			return err
		case finished:
			return status.Error(codes.InvalidArgument, "a request followed finish_write")
		}
	}
}

func apply(up *upload, req *bytestream.WriteRequest) error {
	if name := req.GetResourceName(); name != "" && name != up.name {
		return status.Errorf(codes.InvalidArgument, "resource_name changed from %q to %q", up.name, name)
	}
	if offset := req.GetWriteOffset(); offset != up.size {
		return status.Errorf(codes.OutOfRange, "write_offset is %d, but %d bytes have been written", offset, up.size)
	}
	if err := up.write(req.GetData()); err != nil {
		return err
	}
	if req.GetFinishWrite() {
		return up.finish()
	}
	return nil
}

// QueryWriteStatus reports how much of the latest upload of a file has arrived.
func (s *Server) QueryWriteStatus(_ context.Context, req *bytestream.QueryWriteStatusRequest) (*bytestream.QueryWriteStatusResponse, error) {
	size, complete, err := s.folder.committed(req.GetResourceName())
	if err != nil {
		return nil, err
	}
	return &bytestream.QueryWriteStatusResponse{CommittedSize: size, Complete: complete}, nil
}
