package rebufconnect_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"runtime/debug"
	"sync/atomic"
	"testing"

	"connectrpc.com/connect/v2"
	"connectrpc.com/connect/v2/connecthttp"

	"github.com/rebuf/rebuf"
	"github.com/rebuf/rebuf/internal/testpb"
	"github.com/rebuf/rebuf/internal/testutil"
	"github.com/rebuf/rebuf/pool"
	"github.com/rebuf/rebuf/rebufconnect"
	pbconnect "github.com/rebuf/rebuf/rebufconnect/internal/testpbconnect"
)

const (
	callProcedure     = pbconnect.BlobsCallProcedure
	otherProcedure    = pbconnect.BlobsOtherProcedure
	uploadProcedure   = pbconnect.BlobsUploadProcedure
	downloadProcedure = pbconnect.BlobsDownloadProcedure
	chatProcedure     = pbconnect.BlobsChatProcedure

	payloadSize = 40_000
)

// scoped is every procedure but Other.
var scoped = []string{callProcedure, uploadProcedure, downloadProcedure, chatProcedure}

type (
	blob           = testpb.Blob
	uploadStream   = pbconnect.BlobsUploadServerStream
	downloadStream = pbconnect.BlobsDownloadServerStream
	chatStream     = pbconnect.BlobsChatServerStream
)

// newBlob returns a message whose bytes follow from its id.
func newBlob(id, size int) *blob {
	return &blob{Id: int64(id), Data: testutil.Pattern(id, size), Parts: []*blob{{Data: testutil.Pattern(-id, 8)}}}
}

func intact(b *blob) bool {
	return bytes.Equal(b.GetData(), testutil.Pattern(int(b.GetId()), len(b.GetData()))) &&
		len(b.GetParts()) == 1 && bytes.Equal(b.GetParts()[0].GetData(), testutil.Pattern(-int(b.GetId()), 8))
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// A service is made of whichever functions a test needs.
type service struct {
	call     func(context.Context, *blob) (*blob, error)
	other    func(context.Context, *blob) (*blob, error)
	upload   func(context.Context, uploadStream) (*blob, error)
	download func(context.Context, *blob, downloadStream) error
	chat     func(context.Context, chatStream) error
}

func (s service) Call(ctx context.Context, b *blob) (*blob, error)  { return s.call(ctx, b) }
func (s service) Other(ctx context.Context, b *blob) (*blob, error) { return s.other(ctx, b) }
func (s service) Chat(ctx context.Context, stream chatStream) error { return s.chat(ctx, stream) }

func (s service) Upload(ctx context.Context, stream uploadStream) (*blob, error) {
	return s.upload(ctx, stream)
}

func (s service) Download(ctx context.Context, b *blob, stream downloadStream) error {
	return s.download(ctx, b, stream)
}

func echo(_ context.Context, b *blob) (*blob, error) { return b, nil }

// echoes answers an upload with its last message, and a download with three of its request.
var echoes = service{
	call: echo, other: echo,
	upload: func(_ context.Context, stream uploadStream) (last *blob, err error) {
		err = each(stream, func(b *blob) error {
			last = b
			return nil
		})
		return last, err
	},
	download: func(_ context.Context, b *blob, stream downloadStream) error {
		return errors.Join(stream.Send(b), stream.Send(b), stream.Send(b))
	},
	chat: func(_ context.Context, stream chatStream) error { return each(stream, stream.Send) },
}

// each receives until the end of a stream.
func each(stream interface{ Receive() (*blob, error) }, f func(*blob) error) error {
	for {
		b, err := stream.Receive()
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
	pbconnect.BlobsClient
	r      *rebuf.Recycler
	pool   *pool.Pool
	server *connect.Server
	client *connect.Client
	http   *httptest.Server
	// serving counts the HTTP requests whose handlers have not returned.
	serving atomic.Int32

	// These apply at start.
	serverInterceptors []connect.ServerInterceptor
	options            []connecthttp.Option
	middleware         func(http.Handler) http.Handler
	http1, compressed  bool
}

// stopCollector is for a test that counts what streams recycle. They hold their messages weakly.
func stopCollector(t *testing.T) {
	percent := debug.SetGCPercent(-1)
	t.Cleanup(func() { debug.SetGCPercent(percent) })
}

func newRig(t *testing.T, opts ...rebuf.Option) *rig {
	p := must(pool.New())
	return &rig{T: t, r: rebuf.New(append(opts, rebuf.WithPool(p))...), pool: p}
}

var (
	protocols = map[string]func(*rig){
		"Connect":  func(*rig) {},
		"gRPC":     func(g *rig) { g.options = append(g.options, connecthttp.WithGRPC()) },
		"gRPC-Web": func(g *rig) { g.options = append(g.options, connecthttp.WithGRPCWeb()) },
		"gzip": func(g *rig) {
			g.options, g.compressed = append(g.options, connecthttp.WithSendGzip()), true
		},
	}
	modes = map[string]func(...string) rebuf.Option{"payloads": rebuf.WithScopes, "messages": rebuf.WithMessageScopes}
)

// everywhere runs test over each protocol, with each kind of scope.
func everywhere(t *testing.T, test func(*rig)) {
	for protocol, configure := range protocols {
		for mode, option := range modes {
			t.Run(protocol+"/"+mode, func(t *testing.T) {
				g := newRig(t, option(scoped...))
				configure(g)
				test(g)
			})
		}
	}
}

func (g *rig) start(s service) {
	options := []connecthttp.Option{rebufconnect.WithCodecs(g.r)}
	if !g.compressed {
		options = append(options, connecthttp.WithCompressors())
	}
	options = append(options, g.options...)

	g.server = rebufconnect.NewServer(g.r, g.serverInterceptors...)
	pbconnect.RegisterBlobsHandler(g.server, s)
	mux := http.NewServeMux()
	connecthttp.Mount(mux, g.server, options...)
	var handler http.Handler = mux
	if g.middleware != nil {
		handler = g.middleware(mux)
	}
	g.http = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		g.serving.Add(1)
		defer g.serving.Add(-1)
		handler.ServeHTTP(w, req)
	}))
	var served, spoken http.Protocols
	served.SetHTTP1(true)
	served.SetUnencryptedHTTP2(true)
	spoken.SetHTTP1(g.http1)
	spoken.SetUnencryptedHTTP2(!g.http1)
	g.http.Config.Protocols = &served
	g.http.Start()
	g.Cleanup(g.http.Close)
	httpClient := &http.Client{Transport: &http.Transport{Protocols: &spoken}}
	g.Cleanup(httpClient.CloseIdleConnections)

	transport := connecthttp.NewTransport(httpClient, g.http.URL, options...)
	g.client = rebufconnect.NewClient(g.r, transport)
	g.BlobsClient = pbconnect.NewBlobsClient(g.client)
}

// settle waits until the server has finished every call.
func (g *rig) settle() {
	g.Helper()
	testutil.Eventually(g, "the handlers have returned", func() bool { return g.serving.Load() == 0 })
}

// check overwrites all idle memory, as its next owner would, and then compares the messages.
func (g *rig) check(what string, messages ...*blob) {
	g.Helper()
	testutil.Churn(g.pool)
	for _, b := range messages {
		if !intact(b) {
			g.Errorf("%s has changed", what)
		}
	}
}

func (g *rig) stats(procedure string) rebuf.MethodStats { return g.r.Stats().Methods[procedure] }

// upload sends count messages, numbered from 1, and returns the response.
func (g *rig) upload(ctx context.Context, count int) (*blob, error) {
	stream := must(g.Upload(ctx))
	for id := 1; id <= count; id++ {
		if stream.Send(newBlob(id, payloadSize)) != nil {
			break
		}
	}
	return stream.CloseAndReceive()
}

// callEachKind makes one call of each scoped procedure of echoes, in a scope.
func (g *rig) callEachKind(size int) {
	g.Helper()
	ctx, scope := g.r.NewScope(g.Context())
	defer scope.Close()
	g.check("a reply", must(g.Call(ctx, newBlob(1, size))))
	g.check("an upload's reply", must(g.upload(ctx, 3)))

	received := 0
	err := each(must(g.Download(ctx, newBlob(2, size))), func(b *blob) error {
		received++
		g.check("a downloaded message", b)
		return nil
	})
	if err != nil || received != 3 {
		g.Errorf("downloaded %d messages and %v, want 3", received, err)
	}
	if g.http1 { // which cannot stream both ways
		return
	}
	chat := must(g.Chat(ctx))
	for id := range 3 {
		if err := chat.Send(newBlob(id, size)); err != nil {
			g.Fatal(err)
		}
		g.check("a chat's message", must(chat.Receive()))
	}
	if err := errors.Join(chat.CloseSend(), each(chat, nil)); err != nil {
		g.Error(err)
	}
}

// around returns an interceptor that runs f in place of the handler.
func around(f func(context.Context, connect.ServerStream, handler) error) connect.ServerInterceptor {
	return func(next connect.ServerFunc) connect.ServerFunc {
		return func(ctx context.Context, spec connect.Spec, stream connect.ServerStream) error {
			return f(ctx, stream, func(ctx context.Context, stream connect.ServerStream) error {
				return next(ctx, spec, stream)
			})
		}
	}
}

type handler func(context.Context, connect.ServerStream) error
