// Unadopted is a server that does not import rebuf, with a method for each verdict.
package main

import (
	"context"
	"crypto/sha256"
	"reflect"

	"google.golang.org/genproto/googleapis/bytestream"
	"google.golang.org/grpc"

	"github.com/rebuf/rebuf/internal/testpb"
)

type blobs struct {
	testpb.UnimplementedBlobsServer
	latest []byte
	notes  []string
	part   *testpb.Blob
}

func (s *blobs) Call(_ context.Context, req *testpb.Blob) (*testpb.Blob, error) {
	sum := sha256.Sum256(s.latest)
	s.latest = req.Data
	return &testpb.Blob{Data: sum[:]}, nil
}

func (s *blobs) Other(_ context.Context, req *testpb.Blob) (*testpb.Blob, error) {
	return &testpb.Blob{Id: weigh(req)}, nil
}

func weigh(v any) int64 { return int64(reflect.ValueOf(v).Elem().NumField()) }

func (s *blobs) Upload(stream testpb.Blobs_UploadServer) error {
	for {
		msg, err := stream.Recv()
		if err != nil {
			return stream.SendAndClose(&testpb.Blob{})
		}
		s.notes = append(s.notes, msg.Note)
	}
}

// Chat reads an earlier message's parts for their numbers, which only a message scope lends.
func (s *blobs) Chat(stream testpb.Blobs_ChatServer) error {
	var earlier []*testpb.Blob
	for {
		msg, err := stream.Recv()
		if err != nil {
			return nil
		}
		for _, part := range earlier {
			msg.Id += part.Id
		}
		earlier = msg.Parts
	}
}

func (s *blobs) Download(req *testpb.Blob, stream testpb.Blobs_DownloadServer) error {
	s.part = req
	return stream.Send(req)
}

func main() {
	srv := grpc.NewServer()
	testpb.RegisterBlobsServer(srv, &blobs{})
	bytestream.RegisterByteStreamServer(srv, &bytestream.UnimplementedByteStreamServer{})
}
