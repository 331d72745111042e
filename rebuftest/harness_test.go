package rebuftest_test

import (
	"context"
	"fmt"
	"io"
	"net"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/rebuf/rebuf"
	"github.com/rebuf/rebuf/internal/testpb"
	"github.com/rebuf/rebuf/rebuftest"
)

const size = 40_000

var scoped = rebuf.WithScopes(testpb.Blobs_Call_FullMethodName, testpb.Blobs_Upload_FullMethodName, testpb.Blobs_Download_FullMethodName, testpb.Blobs_Chat_FullMethodName)

type constructor func(testing.TB, ...rebuf.Option) *rebuf.Recycler

// inBothModes runs a test with this system's checker and with the poisoning one.
func inBothModes(t *testing.T, test func(*testing.T, constructor)) {
	t.Run("native", func(t *testing.T) { test(t, rebuftest.New) })
	t.Run("poisoning", func(t *testing.T) { test(t, rebuftest.NewPoisoning) })
}

// A subject is a test that is expected to fail, or to end when told.
type subject struct {
	testing.TB
	mu       sync.Mutex
	errors   []string
	logs     []string
	cleanups []func()
}

func (s *subject) Cleanup(f func()) { s.cleanups = append(s.cleanups, f) }

func (s *subject) Log(args ...any) { s.logs = append(s.logs, fmt.Sprint(args...)) }

func (s *subject) Error(args ...any) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.errors = append(s.errors, fmt.Sprint(args...))
}

// end runs the cleanups that have not run, and returns all the errors so far.
func (s *subject) end() []string {
	for _, cleanup := range slices.Backward(s.cleanups) {
		cleanup()
	}
	s.cleanups = nil
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.errors)
}

// wantReport ends the subject, which must have had just one error.
func (s *subject) wantReport(parts ...string) {
	s.Helper()
	errors := s.end()
	if len(errors) != 1 {
		s.Fatalf("got %d reports, want 1:\n%s", len(errors), strings.Join(errors, "\n"))
	}
	wantInOrder(s.TB, errors[0], parts...)
}

func (s *subject) wantSilence() {
	s.Helper()
	if errors := s.end(); len(errors) > 0 {
		s.Fatalf("false alarm:\n%s", strings.Join(errors, "\n"))
	}
}

func wantInOrder(t testing.TB, text string, parts ...string) {
	t.Helper()
	quoted := make([]string, len(parts))
	for i, part := range parts {
		quoted[i] = regexp.QuoteMeta(part)
	}
	if !regexp.MustCompile("(?s)" + strings.Join(quoted, ".*")).MatchString(text) {
		t.Errorf("want %q, in that order, in:\n%s", parts, text)
	}
}

type (
	uploadStream   = grpc.ClientStreamingServer[testpb.Blob, testpb.Blob]
	downloadStream = grpc.ServerStreamingServer[testpb.Blob]
	chatStream     = grpc.BidiStreamingServer[testpb.Blob, testpb.Blob]
)

// handlers is a service made of functions. Call and Other share one.
type handlers struct {
	testpb.UnimplementedBlobsServer
	call     func(context.Context, *testpb.Blob) (*testpb.Blob, error)
	upload   func(uploadStream) error
	download func(*testpb.Blob, downloadStream) error
	chat     func(chatStream) error
}

func (h handlers) Call(ctx context.Context, req *testpb.Blob) (*testpb.Blob, error) {
	return h.call(ctx, req)
}

func (h handlers) Other(ctx context.Context, req *testpb.Blob) (*testpb.Blob, error) {
	return h.call(ctx, req)
}

func (h handlers) Upload(stream uploadStream) error { return h.upload(stream) }

func (h handlers) Download(req *testpb.Blob, stream downloadStream) error {
	return h.download(req, stream)
}

func (h handlers) Chat(stream chatStream) error { return h.chat(stream) }

// A link is a server and its client, over loopback TCP.
type link struct {
	testpb.BlobsClient
	server *grpc.Server
	conn   *grpc.ClientConn
	socket chan net.Conn // the client's first
}

func connect(t testing.TB, r *rebuf.Recycler, service testpb.BlobsServer, opts ...grpc.ServerOption) *link {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	l := &link{server: grpc.NewServer(append(opts, r.ServerOptions()...)...), socket: make(chan net.Conn, 1)}
	testpb.RegisterBlobsServer(l.server, service)
	go func() { _ = l.server.Serve(listener) }() // Stop ends it
	t.Cleanup(l.server.Stop)

	dial := func(ctx context.Context, addr string) (net.Conn, error) {
		socket, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
		select {
		case l.socket <- socket:
		default:
		}
		return socket, err
	}
	l.conn, err = grpc.NewClient("passthrough:///"+listener.Addr().String(), append(r.DialOptions(),
		grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithContextDialer(dial),
		grpc.WithStaticStreamWindowSize(64<<10))...) // so that a client that stops reading stalls its server
	must(t, err)
	t.Cleanup(func() { l.conn.Close() })
	l.BlobsClient = testpb.NewBlobsClient(l.conn)
	return l
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// unlessEOF drops the error that ends a stream.
func unlessEOF(err error) error {
	if err == io.EOF { //nolint:errorlint // gRPC returns it bare
		return nil
	}
	return err
}
