package rebufdebug_test

import (
	"context"
	"errors"
	"io"
	"net"
	"runtime/debug"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/rebuf/rebuf"
	"github.com/rebuf/rebuf/internal/testpb"
	"github.com/rebuf/rebuf/internal/testutil"
)

// answerOnce answers any call with one message of the size that the request's Id names.
func answerOnce(_ any, stream grpc.ServerStream) error {
	req := new(testpb.Blob)
	if err := stream.RecvMsg(req); err != nil {
		return err
	}
	return stream.SendMsg(&testpb.Blob{Data: make([]byte, req.GetId())})
}

func TestScopedMethodThatRecyclesLittleSaysWhy(t *testing.T) {
	defer debug.SetGCPercent(debug.SetGCPercent(-1)) // a collection would give some bytes another cause
	r := rebuf.New(rebuf.WithScopes("/a.B/Scan", "/a.B/Unclosed", "/a.B/NoScope", "/a.B/Small"))
	conn := dialNew(t, grpc.NewServer(grpc.UnknownServiceHandler(answerOnce)), r)
	large := &testpb.Blob{Id: 100 << 10}
	get := func(ctx context.Context, method string, req *testpb.Blob) {
		must(t, conn.Invoke(ctx, method, req, new(testpb.Blob)))
	}

	ctx, scope := r.NewScope(t.Context())
	stream, err := conn.NewStream(ctx, &grpc.StreamDesc{ServerStreams: true}, "/a.B/Scan")
	must(t, err)
	must(t, stream.SendMsg(large))
	must(t, stream.RecvMsg(new(testpb.Blob)))
	if err := stream.RecvMsg(new(testpb.Blob)); !errors.Is(err, io.EOF) {
		t.Fatal(err)
	}
	get(ctx, "/a.B/Small", &testpb.Blob{Id: 10})
	scope.Close()
	get(t.Context(), "/a.B/NoScope", large)
	unclosed, _ := r.NewScope(context.Background())
	get(unclosed, "/a.B/Unclosed", large)
	testutil.CollectUntil(t, "the scope has been collected", func() bool {
		return r.Stats().Methods["/a.B/Unclosed"].AbandonedBytes > 0
	})

	want := map[string]string{
		"/a.B/Scan":     "100.0 KiB was in the last messages of streams",
		"/a.B/Unclosed": "100.0 KiB was collected before anything released it",
		"/a.B/NoScope":  "made with no scope",
		"/a.B/Small":    "Nothing has been lent",
	}
	s := newSite(t, r)
	for _, m := range s.report("?format=json").Scoped {
		if len(m.Shortfalls) != 1 || !strings.Contains(m.Shortfalls[0], want[m.Name]) || !m.Called || m.Served {
			t.Errorf("got %+v, want it called, and %q", m, want[m.Name])
		}
		s.page(want[m.Name])
	}
}

// A timeoutProxy passes each call on, under a timeout.
type timeoutProxy struct {
	testpb.UnimplementedBlobsServer
	downstream *grpc.ClientConn
}

func (p timeoutProxy) Call(ctx context.Context, req *testpb.Blob) (*testpb.Blob, error) {
	ctx, cancel := context.WithTimeout(ctx, time.Hour)
	defer cancel()
	reply := new(testpb.Blob)
	return reply, p.downstream.Invoke(ctx, "/a.B/Get", req, reply)
}

func TestProxyUnderATimeoutIsToldToOpenAScope(t *testing.T) {
	r := rebuf.New(rebuf.WithScopes(callMethod, "/a.B/Get"))
	proxy := grpc.NewServer(r.ServerOptions()...)
	testpb.RegisterBlobsServer(proxy, timeoutProxy{downstream: dialNew(t, grpc.NewServer(grpc.UnknownServiceHandler(answerOnce)), r)})
	_, err := testpb.NewBlobsClient(dialNew(t, proxy, nil)).Call(t.Context(), &testpb.Blob{Id: 100 << 10})
	must(t, err)
	newSite(t, r).page("Call NewScope on that context")
}

// dialNew starts server, and connects to it with r's options.
func dialNew(t *testing.T, server *grpc.Server, r *rebuf.Recycler) *grpc.ClientConn {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	go func() { _ = server.Serve(listener) }() // Stop ends it
	t.Cleanup(server.Stop)
	conn, err := grpc.NewClient(listener.Addr().String(), append(r.DialOptions(), grpc.WithTransportCredentials(insecure.NewCredentials()))...)
	must(t, err)
	t.Cleanup(func() { conn.Close() })
	return conn
}
