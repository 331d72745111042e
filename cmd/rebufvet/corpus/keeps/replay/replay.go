// Package replay has a harmless handler, and a stream interceptor whose wrapper records every
// message so that it can mirror them afterwards.
package replay

import (
	"encoding/json"
	"errors"
	"io"
	"testing"

	"google.golang.org/grpc"

	"github.com/rebuf/rebuf"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/internal/drive"
	"github.com/rebuf/rebuf/internal/testpb"
	"github.com/rebuf/rebuf/rebuftest"
)

type recordingStream struct {
	grpc.ServerStream
	received []any
}

func (s *recordingStream) RecvMsg(m any) error {
	if err := s.ServerStream.RecvMsg(m); err != nil {
		return err
	}
	s.received = append(s.received, m)
	return nil
}

func mirrorTo(w io.Writer) grpc.StreamServerInterceptor {
	return func(srv any, ss grpc.ServerStream, _ *grpc.StreamServerInfo, handler grpc.StreamHandler) error {
		recording := &recordingStream{ServerStream: ss}
		if err := handler(srv, recording); err != nil {
			return err
		}
		return json.NewEncoder(w).Encode(recording.received) // fault
	}
}

type server struct {
	testpb.UnimplementedBlobsServer
}

func (*server) Chat(stream testpb.Blobs_ChatServer) error {
	for {
		msg, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		if err := stream.Send(&testpb.Blob{Id: msg.Id}); err != nil {
			return err
		}
	}
}

// Run sends two messages.
func Run(t testing.TB) {
	r := rebuftest.New(t, rebuf.WithScopes(testpb.Blobs_Chat_FullMethodName))
	opts := []grpc.ServerOption{grpc.StreamInterceptor(mirrorTo(io.Discard))}
	srv := grpc.NewServer(append(opts, r.ServerOptions()...)...)
	testpb.RegisterBlobsServer(srv, &server{})
	conn := drive.Serve(t, srv)

	drive.Chat(t, conn, 2)
}
