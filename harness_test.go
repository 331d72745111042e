package rebuf_test

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"regexp"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/encoding/gzip"
	"google.golang.org/grpc/stats"
	"google.golang.org/grpc/status"

	"github.com/rebuf/rebuf"
	"github.com/rebuf/rebuf/internal/testpb"
	"github.com/rebuf/rebuf/internal/testutil"
	"github.com/rebuf/rebuf/pool"
)

const (
	callMethod     = testpb.Blobs_Call_FullMethodName
	chatMethod     = testpb.Blobs_Chat_FullMethodName
	otherMethod    = testpb.Blobs_Other_FullMethodName
	downloadMethod = testpb.Blobs_Download_FullMethodName
	// payloadSize spans several frames. stallSize exceeds every flow-control window.
	payloadSize = 40_000
	stallSize   = 3 << 19
)

// scopedMethods is every method but Other.
var scopedMethods = []string{callMethod, chatMethod, testpb.Blobs_Upload_FullMethodName, testpb.Blobs_Download_FullMethodName}

type (
	blob           = testpb.Blob
	chatStream     = testpb.Blobs_ChatServer
	uploadStream   = testpb.Blobs_UploadServer
	downloadStream = testpb.Blobs_DownloadServer
)

// newBlob returns a message whose bytes follow from its id.
func newBlob(id, size int) *blob { return &blob{Id: int64(id), Data: testutil.Pattern(id, size)} }

// filled returns newBlob's message in the given memory.
func filled(id int, data []byte) *blob {
	copy(data, testutil.Pattern(id, len(data)))
	return &blob{Id: int64(id), Data: data}
}

func intact(b *blob) bool {
	return bytes.Equal(b.GetData(), testutil.Pattern(int(b.GetId()), len(b.GetData())))
}

// handlers is the service, made of whichever functions a test needs.
type handlers struct {
	call     func(context.Context, *blob) (*blob, error)
	upload   func(uploadStream) error
	download func(*blob, downloadStream) error
	chat     func(chatStream) error
}

type service struct {
	testpb.UnimplementedBlobsServer
	handlers
}

func (s service) Call(ctx context.Context, b *blob) (*blob, error)  { return s.call(ctx, b) }
func (s service) Other(ctx context.Context, b *blob) (*blob, error) { return s.call(ctx, b) }
func (s service) Upload(stream uploadStream) error                  { return s.upload(stream) }
func (s service) Download(b *blob, stream downloadStream) error     { return s.download(b, stream) }
func (s service) Chat(stream chatStream) error                      { return s.chat(stream) }

func echo(_ context.Context, b *blob) (*blob, error) { return b, nil }

func echoStream(stream chatStream) error {
	return each(stream, stream.Send)
}

// each receives until the end of a stream.
func each(stream interface{ Recv() (*blob, error) }, f func(*blob) error) error {
	for {
		b, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err == nil {
			err = f(b)
		}
		if err != nil {
			return err
		}
	}
}

// A rig is a server and a client on loopback, which share one Recycler.
type rig struct {
	*testing.T
	testpb.BlobsClient
	r      *rebuf.Recycler
	pool   *pool.Pool
	server *grpc.Server
	conn   *grpc.ClientConn
	ends   endCounter

	// These apply at start. The server gets rebuf's options between before and after.
	before, after []grpc.ServerOption
	dial          []grpc.DialOption
	desc          *grpc.ServiceDesc // nil for the generated one
	tls, http     bool
	middleware    func(http.Handler) http.Handler // with http; may be nil
	compressed    bool
}

func newRig(t *testing.T, opts ...rebuf.Option) *rig {
	p, _ := pool.New()
	opts = append(opts, rebuf.WithPool(p), rebuf.WithScopes(scopedMethods...))
	return &rig{T: t, r: rebuf.New(opts...), pool: p}
}

// setups are the configurations under which the lifetime tests run.
var setups = map[string]func(*rig){
	"plain":     func(*rig) {},
	"TLS":       func(g *rig) { g.tls = true },
	"ServeHTTP": func(g *rig) { g.tls, g.http = true, true },
	"gzip": func(g *rig) {
		g.compressed = true
		g.dial = append(g.dial, grpc.WithDefaultCallOptions(grpc.UseCompressor(gzip.Name)))
	},
	"retries": func(g *rig) { g.dial = append(g.dial, retryPolicy...) },
	"stats handlers": func(g *rig) {
		g.before, g.after = append(g.before, grpc.StatsHandler(inspector{g})), append(g.after, grpc.StatsHandler(inspector{g}))
		g.dial = append(g.dial, grpc.WithStatsHandler(inspector{g}))
	},
	"interceptors before": func(g *rig) { g.before = append(g.before, g.usualInterceptors()...) },
	"interceptors after":  func(g *rig) { g.after = append(g.after, g.usualInterceptors()...) },
}

var retryPolicy = []grpc.DialOption{
	grpc.WithDefaultCallOptions(grpc.MaxRetryRPCBufferSize(8 << 20)),
	grpc.WithDefaultServiceConfig(`{"methodConfig": [{"name": [{}], "retryPolicy": {"maxAttempts": 3,
		"initialBackoff": "0.001s", "maxBackoff": "0.001s", "backoffMultiplier": 1, "retryableStatusCodes": ["ABORTED"]}}]}`),
}

func inEachSetup(t *testing.T, test func(*rig)) {
	for name, apply := range setups {
		t.Run(name, func(t *testing.T) {
			g := newRig(t)
			apply(g)
			test(g)
		})
	}
}

var certificate = sync.OnceValues(func() (server, client *tls.Config) {
	donor := httptest.NewTLSServer(nil)
	defer donor.Close()
	return &tls.Config{Certificates: donor.TLS.Certificates}, donor.Client().Transport.(*http.Transport).TLSClientConfig
})

var insecureCredentials = grpc.WithTransportCredentials(insecure.NewCredentials())

func (g *rig) start(h handlers) *rig {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	g.must(err)
	serverTLS, clientTLS := certificate()
	serverCreds, clientCreds := insecure.NewCredentials(), insecure.NewCredentials()
	if g.tls {
		serverCreds, clientCreds = credentials.NewTLS(serverTLS), credentials.NewTLS(clientTLS)
	}
	const window = 64 << 10 // fixed, so that a reader that stops stalls its sender
	g.server = grpc.NewServer(slices.Concat(g.before, g.r.ServerOptions(), g.after,
		[]grpc.ServerOption{grpc.Creds(serverCreds), grpc.InitialWindowSize(window), grpc.WaitForHandlers(true), grpc.StatsHandler(&g.ends)})...)
	g.server.RegisterService(cmp.Or(g.desc, &testpb.Blobs_ServiceDesc), service{handlers: h})
	var serving sync.WaitGroup
	g.Cleanup(serving.Wait)
	if g.http {
		front := &http.Server{Handler: g.server, TLSConfig: serverTLS.Clone()}
		if g.middleware != nil {
			front.Handler = g.middleware(g.server)
		}
		serving.Go(func() { _ = front.ServeTLS(listener, "", "") })
		g.Cleanup(func() { front.Close() })
	} else {
		serving.Go(func() { _ = g.server.Serve(listener) })
	}
	g.Cleanup(g.server.Stop)

	g.conn, err = grpc.NewClient(listener.Addr().String(), slices.Concat(g.dial, g.r.DialOptions(),
		[]grpc.DialOption{grpc.WithTransportCredentials(clientCreds), grpc.WithInitialWindowSize(window)})...)
	g.must(err)
	g.Cleanup(func() { g.conn.Close() })
	g.BlobsClient = testpb.NewBlobsClient(g.conn)
	return g
}

func (g *rig) must(err error) {
	g.Helper()
	if err != nil {
		g.Fatal(err)
	}
}

// call makes a unary call that must succeed.
func (g *rig) call(ctx context.Context, req *blob) *blob {
	g.Helper()
	reply, err := g.Call(ctx, req)
	g.must(err)
	return reply
}

func (g *rig) chat(ctx context.Context) testpb.Blobs_ChatClient {
	g.Helper()
	stream, err := g.Chat(ctx)
	g.must(err)
	return stream
}

// exchange sends a message, and returns the answer.
func (g *rig) exchange(stream testpb.Blobs_ChatClient, b *blob) *blob {
	g.Helper()
	g.must(stream.Send(b))
	reply, err := stream.Recv()
	g.must(err)
	return reply
}

// finish ends a stream, which must have no more to say.
func (g *rig) finish(stream testpb.Blobs_ChatClient) {
	g.Helper()
	g.must(stream.CloseSend())
	if _, err := stream.Recv(); !errors.Is(err, io.EOF) {
		g.Fatalf("the stream ended with %v", err)
	}
}

// check overwrites all idle memory, and fails the test if that changes a blob.
func (g *rig) check(what string, blobs ...*blob) {
	g.Helper()
	testutil.Churn(g.pool)
	for _, b := range blobs {
		if len(b.GetData()) == 0 || !intact(b) {
			g.Errorf("%s: blob %d of %d bytes is corrupt", what, b.GetId(), len(b.GetData()))
		}
	}
}

func (g *rig) stats(method string) rebuf.MethodStats { return g.r.Stats().Methods[method] }

// pauseCollector makes recycling certain: a collection may take a call's memory instead.
func (g *rig) pauseCollector() {
	previous := debug.SetGCPercent(-1)
	g.Cleanup(func() { debug.SetGCPercent(previous) })
}

func (g *rig) awaitBorrowed(bytes int) {
	g.Helper()
	testutil.Eventually(g, "borrowed memory is released", func() bool { return g.r.Stats().BorrowedBytes == int64(bytes) })
}

func (g *rig) collectBorrowed() {
	g.Helper()
	testutil.CollectUntil(g, "borrowed memory is collected", func() bool { return g.r.Stats().BorrowedBytes == 0 })
}

// An inspector is a stats handler that reads each payload as late as it may.
type inspector struct{ g *rig }

func (i inspector) HandleRPC(_ context.Context, event stats.RPCStats) {
	switch event := event.(type) {
	case *stats.InPayload:
		i.g.inspect("InPayload", event.Payload)
	case *stats.OutPayload:
		i.g.inspect("OutPayload", event.Payload)
	}
}

func (inspector) TagRPC(ctx context.Context, _ *stats.RPCTagInfo) context.Context   { return ctx }
func (inspector) TagConn(ctx context.Context, _ *stats.ConnTagInfo) context.Context { return ctx }
func (inspector) HandleConn(context.Context, stats.ConnStats)                       {}

func (g *rig) inspect(what string, message any) {
	if b, ok := message.(*blob); ok && len(b.GetData()) > 0 {
		g.check(what, b)
	}
}

// usualInterceptors log, time out and recover.
func (g *rig) usualInterceptors() []grpc.ServerOption {
	logging := func(ctx context.Context, req any, _ *grpc.UnaryServerInfo, next grpc.UnaryHandler) (any, error) {
		resp, err := next(ctx, req)
		g.inspect("a logged request", req)
		g.inspect("a logged response", resp)
		return resp, err
	}
	timeout := timeoutInterceptor(func(ctx context.Context) (context.Context, context.CancelFunc) {
		return context.WithTimeout(ctx, time.Minute)
	})
	return append([]grpc.ServerOption{grpc.ChainUnaryInterceptor(logging, timeout)}, recovery...)
}

// timeoutInterceptor returns when its context ends, and lets the handler run on.
func timeoutInterceptor(limit func(context.Context) (context.Context, context.CancelFunc)) grpc.UnaryServerInterceptor {
	return func(ctx context.Context, req any, _ *grpc.UnaryServerInfo, next grpc.UnaryHandler) (any, error) {
		ctx, cancel := limit(ctx)
		defer cancel()
		var resp any
		done := make(chan error, 1)
		go func() {
			var err error
			resp, err = next(ctx, req)
			done <- err
		}()
		select {
		case err := <-done:
			return resp, err
		case <-ctx.Done():
			return nil, status.Error(codes.DeadlineExceeded, "too slow")
		}
	}
}

func recoverInto(err *error) {
	if cause := recover(); cause != nil {
		*err = status.Errorf(codes.Internal, "recovered: %v", cause)
	}
}

var recovery = []grpc.ServerOption{
	grpc.ChainUnaryInterceptor(func(ctx context.Context, req any, _ *grpc.UnaryServerInfo, next grpc.UnaryHandler) (_ any, err error) {
		defer recoverInto(&err)
		return next(ctx, req)
	}),
	grpc.ChainStreamInterceptor(func(srv any, stream grpc.ServerStream, _ *grpc.StreamServerInfo, next grpc.StreamHandler) (err error) {
		defer recoverInto(&err)
		return next(srv, stream)
	}),
}

// inOwnProcess runs the calling test again in a new process, for a test that
// changes gRPC's globals. It reports whether this is that process.
func inOwnProcess(t *testing.T, env ...string) bool {
	t.Helper()
	const marker = "REBUF_TEST_PROCESS"
	if os.Getenv(marker) == t.Name() {
		return true
	}
	runTests(t, "^"+strings.ReplaceAll(t.Name(), "/", "$/^")+"$", append(env, marker+"="+t.Name())...)
	return false
}

var passing = regexp.MustCompile(`(?m)^\s*(=== |--- PASS).*\n`)

func runTests(t *testing.T, pattern string, env ...string) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.v", "-test.timeout=5m", "-test.run="+pattern)
	cmd.Env = append(append(os.Environ(), "GORACE=atexit_sleep_ms=0"), env...)
	if out, err := cmd.CombinedOutput(); err != nil || !bytes.Contains(out, []byte("--- PASS")) {
		t.Errorf("%v:\n%s", err, passing.ReplaceAll(out, nil))
	}
}
