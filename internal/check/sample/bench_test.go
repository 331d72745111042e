//go:build unix

package sample_test

import (
	"context"
	"net"
	"slices"
	"syscall"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/rebuf/rebuf"
	"github.com/rebuf/rebuf/internal/testpb"
)

// BenchmarkOverhead compares the process's CPU time with sampling off and at one
// in 1,000. The two take turns, so that the machine's moods affect both alike.
func BenchmarkOverhead(b *testing.B) {
	for _, workload := range []struct {
		name  string
		setUp func(*testing.B, *rebuf.Recycler, int) func()
		size  int
		turn  int // operations
	}{
		{"call/8KiB", echoCall, 8 << 10, 50},
		{"call/256KiB", echoCall, 256 << 10, 10},
		{"buffer/8KiB", bareBuffer, 8 << 10, 1000}, // the worst case: nothing else to do
	} {
		b.Run(workload.name, func(b *testing.B) {
			scoped := rebuf.WithScopes(testpb.Blobs_Call_FullMethodName)
			sampled := rebuf.WithSampling(1000, func(f rebuf.Fault) { b.Errorf("false alarm: %+v", f) })
			var spent [2]time.Duration
			operations := []func(){workload.setUp(b, rebuf.New(scoped), workload.size), workload.setUp(b, rebuf.New(scoped, sampled), workload.size)}
			for order := []int{0, 1}; b.Loop(); slices.Reverse(order) {
				for _, side := range order {
					start := cpuTime(b)
					for range workload.turn {
						operations[side]()
					}
					spent[side] += cpuTime(b) - start
				}
			}
			count := float64(b.N * workload.turn)
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(float64(spent[0])/count, "off-cpu-ns/op")
			b.ReportMetric(float64(spent[1])/count, "on-cpu-ns/op")
			b.ReportMetric(100*float64(spent[1]-spent[0])/float64(spent[0]), "%overhead")
		})
	}
}

func cpuTime(b *testing.B) time.Duration {
	var usage syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
		b.Fatal(err)
	}
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

func bareBuffer(_ *testing.B, r *rebuf.Recycler, size int) func() {
	return func() { r.NewBuffer(size).Release() }
}

type echo struct {
	testpb.UnimplementedBlobsServer
}

func (echo) Call(_ context.Context, req *testpb.Blob) (*testpb.Blob, error) { return req, nil }

func echoCall(b *testing.B, r *rebuf.Recycler, size int) func() {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		b.Fatal(err)
	}
	server := grpc.NewServer(r.ServerOptions()...)
	testpb.RegisterBlobsServer(server, echo{})
	go func() { _ = server.Serve(listener) }() // Stop ends it
	b.Cleanup(server.Stop)
	conn, err := grpc.NewClient(listener.Addr().String(), append(r.DialOptions(), grpc.WithTransportCredentials(insecure.NewCredentials()))...)
	if err != nil {
		b.Fatal(err)
	}
	b.Cleanup(func() { conn.Close() })
	client, request := testpb.NewBlobsClient(conn), &testpb.Blob{Data: make([]byte, size)}
	return func() {
		ctx, scope := r.NewScope(b.Context())
		defer scope.Close()
		if _, err := client.Call(ctx, request); err != nil {
			b.Fatal(err)
		}
	}
}
