// Package quota has a stream interceptor whose wrapper measures each message as it arrives, and
// stores only the total.
package quota

import (
	"crypto/sha256"
	"errors"
	"io"
	"sync/atomic"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/rebuf/rebuf"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/internal/drive"
	"github.com/rebuf/rebuf/internal/testpb"
	"github.com/rebuf/rebuf/rebuftest"
)

type countingStream struct {
	grpc.ServerStream
	used *atomic.Int64
}

func (s countingStream) RecvMsg(m any) error {
	if err := s.ServerStream.RecvMsg(m); err != nil {
		return err
	}
	if s.used.Add(int64(proto.Size(m.(proto.Message)))) > 1<<30 {
		return status.Error(codes.ResourceExhausted, "over quota")
	}
	return nil
}

func limit(used *atomic.Int64) grpc.StreamServerInterceptor {
	return func(srv any, ss grpc.ServerStream, _ *grpc.StreamServerInfo, handler grpc.StreamHandler) error {
		return handler(srv, countingStream{ss, used})
	}
}

type server struct {
	testpb.UnimplementedBlobsServer
}

func (*server) Upload(stream testpb.Blobs_UploadServer) error {
	digest := sha256.New()
	for {
		msg, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			return stream.SendAndClose(&testpb.Blob{Data: digest.Sum(nil)})
		}
		if err != nil {
			return err
		}
		digest.Write(msg.Data)
	}
}

// Run uploads three chunks.
func Run(t testing.TB) {
	r := rebuftest.New(t, rebuf.WithScopes(testpb.Blobs_Upload_FullMethodName))
	var used atomic.Int64
	opts := []grpc.ServerOption{grpc.ChainStreamInterceptor(limit(&used))}
	srv := grpc.NewServer(append(opts, r.ServerOptions()...)...)
	testpb.RegisterBlobsServer(srv, &server{})
	conn := drive.Serve(t, srv)

	drive.Upload(t, conn, 3)
	drive.Recycled(t, r, testpb.Blobs_Upload_FullMethodName)
	drive.Same(t, used.Load()/drive.Size, 3)
}
