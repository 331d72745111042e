// Package intercepted forwards its request through client interceptors that retry and count, and
// keep nothing.
package intercepted

import (
	"context"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"github.com/rebuf/rebuf"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/internal/drive"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/internal/origin"
	"github.com/rebuf/rebuf/internal/testpb"
	"github.com/rebuf/rebuf/rebuftest"
)

type server struct {
	testpb.UnimplementedBlobsServer
	backend testpb.BlobsClient
}

func retry(
	ctx context.Context, method string, req, reply any, cc *grpc.ClientConn, invoke grpc.UnaryInvoker, opts ...grpc.CallOption,
) error {
	var err error
	for range 3 {
		if err = invoke(ctx, method, req, reply, cc, opts...); err == nil {
			break
		}
	}
	return err
}

type counting struct {
	grpc.ClientStream
	bytes int
}

func (c *counting) SendMsg(msg any) error {
	c.bytes += proto.Size(msg.(proto.Message))
	return c.ClientStream.SendMsg(msg)
}

func count(
	ctx context.Context, desc *grpc.StreamDesc, cc *grpc.ClientConn, method string, open grpc.Streamer, opts ...grpc.CallOption,
) (grpc.ClientStream, error) {
	stream, err := open(ctx, desc, cc, method, opts...)
	if err != nil {
		return nil, err
	}
	return &counting{ClientStream: stream}, nil
}

func (s *server) Call(ctx context.Context, req *testpb.Blob) (*testpb.Blob, error) {
	stream, err := s.backend.Upload(ctx)
	if err != nil {
		return nil, err
	}
	if err := stream.Send(req); err != nil {
		return nil, err
	}
	if _, err := stream.CloseAndRecv(); err != nil {
		return nil, err
	}
	return s.backend.Call(ctx, req)
}

// Run makes a call through the proxy.
func Run(t testing.TB) {
	r := rebuftest.New(t, rebuf.WithScopes(testpb.Blobs_Call_FullMethodName))
	backend := origin.Dial(t, r, grpc.WithUnaryInterceptor(retry), grpc.WithStreamInterceptor(count))
	srv := grpc.NewServer(r.ServerOptions()...)
	testpb.RegisterBlobsServer(srv, &server{backend: backend})
	conn := drive.Serve(t, srv)

	reply := drive.Call(t, conn, drive.Blob(4))
	drive.Recycled(t, r, testpb.Blobs_Call_FullMethodName)
	drive.Equal(t, reply.Data, drive.Payload(4))
}
