package connect

import (
	"context"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"connectrpc.com/connect/v2"
	"connectrpc.com/connect/v2/connecthttp"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/rebuf/rebuf"
	"github.com/rebuf/rebuf/bench/internal/shapes"
	"github.com/rebuf/rebuf/internal/contest"
	"github.com/rebuf/rebuf/internal/testutil"
	"github.com/rebuf/rebuf/rebufconnect"
)

const (
	procedure   = "/rebuf.bench.Connect/Call"
	concurrency = 8
)

// A workload is one unary procedure, over unencrypted HTTP/2 in the Connect protocol.
type workload struct {
	requests func() []proto.Message // all of one type
	echoes   bool                   // or else the response is empty
	scope    func(...string) rebuf.Option
	options  []connecthttp.Option
}

func BenchmarkConnect(b *testing.B) {
	payload := func(size int) func() []proto.Message {
		return func() []proto.Message { return []proto.Message{wrapperspb.Bytes(testutil.Pattern(1, size))} }
	}
	otlp, err := shapes.Find("otlp-500k")
	if err != nil {
		b.Fatal(err)
	}
	run := func(name string, options ...connecthttp.Option) {
		b.Run(name+"/echo-100B", workload{payload(100), true, rebuf.WithScopes, options}.compare)
		b.Run(name+"/echo-1MiB", workload{payload(1 << 20), true, rebuf.WithScopes, options}.compare)
		b.Run(name+"/otlp-500k", workload{otlp.Make, false, rebuf.WithMessageScopes, options}.compare)
	}
	run("default") // Connect gzips every response
	run("uncompressed", connecthttp.WithCompressors())
}

func (w workload) compare(b *testing.B) {
	contest.Run(b, concurrency,
		contest.Contender{Name: "stock", Start: func(b *testing.B) func() error { return w.start(b, nil) }},
		contest.Contender{Name: "options", Start: func(b *testing.B) func() error { return w.start(b, rebuf.New()) }},
		contest.Contender{Name: "scoped", Start: func(b *testing.B) func() error {
			return w.start(b, rebuf.New(w.scope(procedure)))
		}},
	)
}

// start returns one call. With a nil Recycler, rebufconnect sets up stock Connect.
func (w workload) start(b *testing.B, r *rebuf.Recycler) (call func() error) {
	requests := w.requests()
	requestType := requests[0].ProtoReflect().Type()
	spec := connect.Spec{Procedure: procedure}
	options := append([]connecthttp.Option{rebufconnect.WithCodecs(r)}, w.options...)

	server := rebufconnect.NewServer(r)
	handle := func(_ context.Context, _ connect.Spec, stream connect.ServerStream) error {
		request := requestType.New().Interface()
		if err := stream.Receive(request); err != nil {
			return err
		}
		if w.echoes {
			return stream.Send(request)
		}
		return stream.Send(new(emptypb.Empty))
	}
	server.Register(connect.Method{Spec: spec, Handler: handle})
	mux := http.NewServeMux()
	connecthttp.Mount(mux, server, options...)

	var protocols http.Protocols
	protocols.SetUnencryptedHTTP2(true)
	site := httptest.NewUnstartedServer(mux)
	site.Config.Protocols = &protocols
	site.Start()
	b.Cleanup(site.Close)
	httpClient := &http.Client{Transport: &http.Transport{Protocols: &protocols}}
	b.Cleanup(httpClient.CloseIdleConnections)
	client := rebufconnect.NewClient(r, connecthttp.NewTransport(httpClient, site.URL, options...))

	var turn atomic.Uint32
	return func() error {
		ctx, scope := r.NewScope(context.Background())
		defer scope.Close()
		request := requests[turn.Add(1)%uint32(len(requests))]
		return client.CallUnary(ctx, spec, request, requestType.New().Interface())
	}
}
