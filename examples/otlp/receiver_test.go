package main

import (
	"bytes"
	"context"
	"maps"
	"net"
	"net/http"
	"testing"

	collectorpb "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/protobuf/proto"

	"github.com/rebuf/rebuf"
	"github.com/rebuf/rebuf/rebuftest"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// exportBothWays sends the same spans over gRPC and HTTP, and bad bodies too.
func exportBothWays(t *testing.T, recycler *rebuf.Recycler) {
	r := newReceiver(recycler)
	grpcListener, httpListener := must(net.Listen("tcp", "127.0.0.1:0")), must(net.Listen("tcp", "127.0.0.1:0"))
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	served := make(chan error, 1)
	go func() { served <- r.serve(ctx, grpcListener, httpListener) }()

	req := &collectorpb.ExportTraceServiceRequest{ResourceSpans: []*tracepb.ResourceSpans{{ScopeSpans: []*tracepb.ScopeSpans{{
		Spans: []*tracepb.Span{{Name: "GET /cart", SpanId: []byte("12345678")}, {Name: "SELECT"}, {Name: "SELECT"}},
	}}}}}
	conn := must(grpc.NewClient(grpcListener.Addr().String(), grpc.WithTransportCredentials(insecure.NewCredentials())))
	defer conn.Close()
	must(collectorpb.NewTraceServiceClient(conn).Export(ctx, req))
	for _, post := range []struct {
		contentType string
		body        []byte
		status      int
	}{
		{protobufType, must(proto.Marshal(req)), http.StatusOK},
		{protobufType, []byte{0xff}, http.StatusBadRequest},
		{"application/json", []byte("{}"), http.StatusUnsupportedMediaType},
	} {
		response, err := http.Post("http://"+httpListener.Addr().String()+"/v1/traces", post.contentType, bytes.NewReader(post.body))
		if err != nil {
			t.Fatal(err)
		}
		response.Body.Close()
		if response.StatusCode != post.status {
			t.Errorf("posting %q: status %d, want %d", post.body, response.StatusCode, post.status)
		}
	}
	stop()
	if err := <-served; err != nil {
		t.Error(err)
	}
	if got, want := r.snapshot(), map[string]int{"GET /cart": 2, "SELECT": 4}; !maps.Equal(got, want) {
		t.Errorf("counts = %v, want %v", got, want)
	}
}

func TestReceiverKeepsOnlyStrings(t *testing.T) { exportBothWays(t, rebuftest.New(t, wholeExports)) }

func TestReceiverBorrowsItsRequests(t *testing.T) {
	r := rebuf.New(wholeExports)
	exportBothWays(t, r)
	if stats := r.Stats().Methods[exportMethod]; stats.LiftedBytes == 0 {
		t.Errorf("nothing was lent: %+v", stats)
	}
}
