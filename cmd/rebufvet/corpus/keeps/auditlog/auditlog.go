// Package auditlog has a harmless handler, and a unary interceptor that holds recent requests in a
// ring and encodes them later.
package auditlog

import (
	"context"
	"sync"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"github.com/rebuf/rebuf"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/internal/drive"
	"github.com/rebuf/rebuf/internal/testpb"
	"github.com/rebuf/rebuf/rebuftest"
)

type auditor struct {
	mu     sync.Mutex
	recent [8]proto.Message
	count  int
}

func (a *auditor) intercept(ctx context.Context, req any, _ *grpc.UnaryServerInfo, next grpc.UnaryHandler) (any, error) {
	if msg, ok := req.(proto.Message); ok {
		a.mu.Lock()
		a.recent[a.count%len(a.recent)] = msg
		a.count++
		a.mu.Unlock()
	}
	return next(ctx, req)
}

func (a *auditor) dump() (out []byte, err error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, msg := range a.recent[:min(a.count, len(a.recent))] {
		out, err = proto.MarshalOptions{}.MarshalAppend(out, msg) // fault
		if err != nil {
			return nil, err
		}
	}
	return out, nil
}

type server struct {
	testpb.UnimplementedBlobsServer
}

func (*server) Call(_ context.Context, req *testpb.Blob) (*testpb.Blob, error) {
	return &testpb.Blob{Id: int64(len(req.Data))}, nil
}

// Run makes a call and dumps the log.
func Run(t testing.TB) {
	r := rebuftest.New(t, rebuf.WithScopes(testpb.Blobs_Call_FullMethodName))
	audit := new(auditor)
	opts := []grpc.ServerOption{grpc.ChainUnaryInterceptor(audit.intercept)}
	srv := grpc.NewServer(append(opts, r.ServerOptions()...)...)
	testpb.RegisterBlobsServer(srv, &server{})
	conn := drive.Serve(t, srv)

	drive.Call(t, conn, drive.Blob(0))
	drive.Recycled(t, r, testpb.Blobs_Call_FullMethodName)
	_, err := audit.dump()
	drive.Must(t, err)
}
