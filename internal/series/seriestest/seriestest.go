// Package seriestest gives the exporters' tests known statistics, and the metric
// names that the manual promises.
package seriestest

import (
	"context"
	"net"
	"os"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"

	"github.com/rebuf/rebuf"
	"github.com/rebuf/rebuf/internal/testpb"
	"github.com/rebuf/rebuf/internal/testutil"
)

type echo struct {
	testpb.UnimplementedBlobsServer
}

func (echo) Call(_ context.Context, req *testpb.Blob) (*testpb.Blob, error) {
	if len(req.GetData()) == 0 {
		return nil, status.Error(codes.InvalidArgument, "no data")
	}
	return req, nil
}

// Serve has r serve four calls of testpb's Call, which it must scope: one that
// fails, and three that echo 20,000 bytes. Then r's statistics are at rest.
func Serve(t *testing.T, r *rebuf.Recycler) {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	server := grpc.NewServer(r.ServerOptions()...)
	testpb.RegisterBlobsServer(server, echo{})
	go server.Serve(listener) //nolint:errcheck // a failure shows in the calls
	defer server.GracefulStop()
	conn, err := grpc.NewClient(listener.Addr().String(), grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()

	client := testpb.NewBlobsClient(conn)
	if _, err := client.Call(t.Context(), &testpb.Blob{}); status.Code(err) != codes.InvalidArgument {
		t.Fatalf("Call with no data = %v, want InvalidArgument", err)
	}
	for seed := range 3 {
		if _, err := client.Call(t.Context(), &testpb.Blob{Data: testutil.Pattern(seed, 20_000)}); err != nil {
			t.Fatal(err)
		}
	}
	testutil.Eventually(t, "the scopes to end", func() bool {
		stats := r.Stats()
		return stats.Methods[testpb.Blobs_Call_FullMethodName].Recycled == 3 && stats.BorrowedBytes == 0
	})
}

// A Row is one metric in the tables of docs/metrics.md.
type Row struct{ Prometheus, OpenTelemetry, Instrument, Unit string }

// Documented returns the manual's rows, for a test that runs one folder below the
// repository's root.
func Documented(t *testing.T) (rows []Row) {
	t.Helper()
	page, err := os.ReadFile("../docs/metrics.md")
	if err != nil {
		t.Fatal(err)
	}
	for line := range strings.Lines(string(page)) {
		cells := strings.Split(line, "|")
		for i := range cells {
			cells[i] = strings.Trim(cells[i], " `")
		}
		if len(cells) > 5 && strings.HasPrefix(cells[3], "rebuf.") {
			rows = append(rows, Row{cells[2], cells[3], cells[4], cells[5]})
		}
	}
	return rows
}
