package neighbours

import (
	"context"
	"errors"
	"hash/crc32"
	"io"
	"net"
	"sync"
	"testing"

	"github.com/grpc-ecosystem/go-grpc-middleware/v2/interceptors/logging"
	"github.com/grpc-ecosystem/go-grpc-middleware/v2/interceptors/recovery"
	"go.opentelemetry.io/contrib/instrumentation/google.golang.org/grpc/otelgrpc"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/reflection"
	"google.golang.org/grpc/status"

	"github.com/rebuf/rebuf"
	"github.com/rebuf/rebuf/internal/testpb"
	"github.com/rebuf/rebuf/rebuftest"
)

// echo returns what it receives, or panics with its note if it has one.
type echo struct {
	testpb.UnimplementedBlobsServer
}

func (echo) Call(_ context.Context, req *testpb.Blob) (*testpb.Blob, error) {
	if req.GetNote() != "" {
		panic(req.GetNote())
	}
	return req, nil
}

func (e echo) Chat(stream testpb.Blobs_ChatServer) error {
	for {
		msg, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err == nil {
			msg, err = e.Call(stream.Context(), msg)
		}
		if err == nil {
			err = stream.Send(msg)
		}
		if err != nil {
			return err
		}
	}
}

// A side is a client or a server with tracing and payload logging. Its Recycler
// is checked, so a neighbour that touches bytes after their loan fails the test.
type side struct {
	recycler *rebuf.Recycler
	spans    *tracetest.SpanRecorder

	mu     sync.Mutex
	logged []uint32 // the checksum of each payload, in order; guarded by mu
}

func newSide(t *testing.T) *side {
	return &side{
		recycler: rebuftest.New(t, rebuf.WithScopes(testpb.Blobs_Call_FullMethodName, testpb.Blobs_Chat_FullMethodName)),
		spans:    tracetest.NewSpanRecorder(),
	}
}

func (s *side) Log(_ context.Context, _ logging.Level, _ string, fields ...any) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, field := range fields {
		if blob, ok := field.(*testpb.Blob); ok {
			s.logged = append(s.logged, crc32.ChecksumIEEE(blob.GetData()))
		}
	}
}

func (s *side) tracing() otelgrpc.Option {
	return otelgrpc.WithTracerProvider(sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(s.spans)))
}

// A stack is a server and a client with every neighbour installed.
type stack struct {
	server, client *side
	health         *health.Server
	conn           *grpc.ClientConn
	blobs          testpb.BlobsClient
}

// eachOrder runs test with rebuf's interceptors inside the others, as advised,
// and outside them.
func eachOrder(t *testing.T, test func(t *testing.T, s *stack)) {
	t.Run("rebuf last", func(t *testing.T) { test(t, startStack(t, true)) })
	t.Run("rebuf first", func(t *testing.T) { test(t, startStack(t, false)) })
}

func ordered[Option any](ours, theirs []Option, oursLast bool) []Option {
	if oursLast {
		return append(theirs, ours...)
	}
	return append(ours, theirs...)
}

func startStack(t *testing.T, rebufLast bool) *stack {
	s := &stack{server: newSide(t), client: newSide(t), health: health.NewServer()}
	payloads := logging.WithLogOnEvents(logging.PayloadReceived, logging.PayloadSent, logging.FinishCall)
	asInternal := recovery.WithRecoveryHandler(func(value any) error { return status.Errorf(codes.Internal, "recovered: %v", value) })

	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	server := grpc.NewServer(ordered(s.server.recycler.ServerOptions(), []grpc.ServerOption{
		grpc.StatsHandler(otelgrpc.NewServerHandler(s.server.tracing())),
		grpc.ChainUnaryInterceptor(logging.UnaryServerInterceptor(s.server, payloads), recovery.UnaryServerInterceptor(asInternal)),
		grpc.ChainStreamInterceptor(logging.StreamServerInterceptor(s.server, payloads), recovery.StreamServerInterceptor(asInternal)),
	}, rebufLast)...)
	testpb.RegisterBlobsServer(server, echo{})
	grpc_health_v1.RegisterHealthServer(server, s.health)
	reflection.Register(server)
	go server.Serve(listener) //nolint:errcheck // a failure shows in the calls
	t.Cleanup(server.GracefulStop)

	s.conn, err = grpc.NewClient(listener.Addr().String(), ordered(s.client.recycler.DialOptions(), []grpc.DialOption{
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithStatsHandler(otelgrpc.NewClientHandler(s.client.tracing())),
		grpc.WithChainUnaryInterceptor(logging.UnaryClientInterceptor(s.client, payloads)),
		grpc.WithChainStreamInterceptor(logging.StreamClientInterceptor(s.client, payloads)),
	}, rebufLast)...)
	must(t, err)
	t.Cleanup(func() { s.conn.Close() })
	s.blobs = testpb.NewBlobsClient(s.conn)
	return s
}
