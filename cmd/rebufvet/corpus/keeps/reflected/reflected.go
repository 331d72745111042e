// Package reflected has a harmless handler, and an interceptor that samples any request's bytes
// fields through protoreflect.
package reflected

import (
	"context"
	"hash/crc32"
	"sync"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/rebuf/rebuf"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/internal/drive"
	"github.com/rebuf/rebuf/internal/testpb"
	"github.com/rebuf/rebuf/rebuftest"
)

var samples sync.Map // of []byte, by field name

func sample(ctx context.Context, req any, _ *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (any, error) {
	req.(proto.Message).ProtoReflect().Range(func(field protoreflect.FieldDescriptor, value protoreflect.Value) bool {
		if field.Kind() == protoreflect.BytesKind && !field.IsList() {
			samples.Store(field.Name(), value.Bytes())
		}
		return true
	})
	return handler(ctx, req)
}

type server struct {
	testpb.UnimplementedBlobsServer
}

func (*server) Call(_ context.Context, req *testpb.Blob) (*testpb.Blob, error) {
	return &testpb.Blob{Id: req.Id}, nil
}

// Run makes a call and reports the samples.
func Run(t testing.TB) {
	r := rebuftest.New(t, rebuf.WithScopes(testpb.Blobs_Call_FullMethodName))
	opts := []grpc.ServerOption{grpc.UnaryInterceptor(sample)}
	srv := grpc.NewServer(append(opts, r.ServerOptions()...)...)
	testpb.RegisterBlobsServer(srv, &server{})
	conn := drive.Serve(t, srv)

	drive.Call(t, conn, drive.Blob(0))
	drive.Recycled(t, r, testpb.Blobs_Call_FullMethodName)
	for name, data := range samples.Range {
		t.Log(name, crc32.ChecksumIEEE(data.([]byte))) // fault
	}
}
