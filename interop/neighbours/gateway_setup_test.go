package neighbours

import (
	"context"
	"net"
	"net/http"
	"net/http/httptest"
	"runtime/debug"
	"sync"
	"testing"

	"github.com/grpc-ecosystem/grpc-gateway/v2/runtime"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/protobuf/proto"

	"github.com/rebuf/rebuf"
	"github.com/rebuf/rebuf/internal/testpb"
	"github.com/rebuf/rebuf/internal/testutil"
	"github.com/rebuf/rebuf/interop/neighbours/gatewaypb"
	"github.com/rebuf/rebuf/pool"
	"github.com/rebuf/rebuf/rebuftest"
)

const (
	partsPerStream = 5
	// stall is the note that makes a stream wait for its cancellation, instead of ending.
	stall = "stall"
)

// patterns answers with payloads that depend only on the request's id.
type patterns struct {
	testpb.UnimplementedBlobsServer
}

func patternBlob(id int64) *testpb.Blob {
	return &testpb.Blob{Id: id, Data: testutil.Pattern(int(id), payloadSize)}
}

func (patterns) Call(_ context.Context, req *testpb.Blob) (*testpb.Blob, error) {
	return patternBlob(req.GetId()), nil
}

func (patterns) Download(req *testpb.Blob, stream testpb.Blobs_DownloadServer) error {
	for part := range int64(partsPerStream) {
		if err := stream.Send(patternBlob(req.GetId() + part)); err != nil {
			return err
		}
	}
	if req.GetNote() == stall {
		<-stream.Context().Done()
	}
	return stream.Context().Err()
}

// withScope is the middleware that docs/adopting.md shows.
func withScope(r *rebuf.Recycler, mux http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		ctx, scope := r.NewScope(req.Context())
		defer scope.Close()
		mux.ServeHTTP(w, req.WithContext(ctx))
	})
}

// A gateway is generated grpc-gateway code, with a scoped client of a stock server.
type gateway struct {
	recycler *rebuf.Recycler
	front    *httptest.Server
}

// eachGateway runs test with method scoped: under rebuftest, and with a real Recycler
// whose idle memory is overwritten just before each reply is turned into JSON.
func eachGateway(t *testing.T, method string, test func(t *testing.T, g gateway)) {
	// A collection may take the message that a waiting stream has dropped, and the tests count bytes exactly.
	defer debug.SetGCPercent(debug.SetGCPercent(-1))
	t.Run("rebuftest", func(t *testing.T) {
		test(t, startGateway(t, rebuftest.New(t, rebuf.WithScopes(method), rebuftest.Strict())))
	})
	t.Run("churned", func(t *testing.T) {
		p, err := pool.New()
		must(t, err)
		var mu sync.Mutex // churns that overlapped would grow the pool
		churn := runtime.WithForwardResponseOption(func(context.Context, http.ResponseWriter, proto.Message) error {
			mu.Lock()
			defer mu.Unlock()
			testutil.Churn(p)
			return nil
		})
		test(t, startGateway(t, rebuf.New(rebuf.WithPool(p), rebuf.WithScopes(method)), churn))
	})
}

func startGateway(t *testing.T, r *rebuf.Recycler, opts ...runtime.ServeMuxOption) gateway {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	server := grpc.NewServer()
	testpb.RegisterBlobsServer(server, patterns{})
	go server.Serve(listener) //nolint:errcheck // a failure shows in the calls
	t.Cleanup(server.Stop)

	plaintext := grpc.WithTransportCredentials(insecure.NewCredentials())
	conn, err := grpc.NewClient(listener.Addr().String(), append(r.DialOptions(), plaintext)...)
	must(t, err)
	t.Cleanup(func() { conn.Close() })

	mux := runtime.NewServeMux(opts...)
	must(t, gatewaypb.RegisterBlobsHandler(t.Context(), mux, conn))
	front := httptest.NewServer(withScope(r, mux))
	t.Cleanup(front.Close)
	return gateway{recycler: r, front: front}
}

// finish waits for the HTTP handlers to return, and so for their scopes to close.
func (g gateway) finish(method string) rebuf.MethodStats {
	g.front.Close()
	return g.recycler.Stats().Methods[method]
}
