// Otlp receives OpenTelemetry traces over gRPC and HTTP, decodes them into recycled
// memory, and counts their spans.
package main

import (
	"context"
	"errors"
	"flag"
	"log"
	"maps"
	"net"
	"net/http"
	"os"
	"os/signal"
	"slices"
	"time"

	collectorpb "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	"google.golang.org/grpc"
	_ "google.golang.org/grpc/encoding/gzip" // exporters may compress

	"github.com/rebuf/rebuf"
)

const exportMethod = "/opentelemetry.proto.collector.trace.v1.TraceService/Export"

var wholeExports = rebuf.WithMessageScopes(exportMethod)

func main() {
	log.SetFlags(0)
	grpcAddress := flag.String("grpc", "127.0.0.1:4317", "where to listen for OTLP/gRPC")
	httpAddress := flag.String("http", "127.0.0.1:4318", "where to listen for OTLP/HTTP")
	flag.Parse()
	if flag.NArg() > 0 {
		log.Fatalf("unexpected argument %q; see -help", flag.Arg(0))
	}
	grpcListener, grpcErr := net.Listen("tcp", *grpcAddress)
	httpListener, httpErr := net.Listen("tcp", *httpAddress)
	if err := errors.Join(grpcErr, httpErr); err != nil {
		log.Fatal(err)
	}
	log.Printf("receiving traces at %s (gRPC) and %s (HTTP)", grpcListener.Addr(), httpListener.Addr())

	recycler := rebuf.New(wholeExports)
	recycler.Install() // before anything uses gRPC
	r := newReceiver(recycler)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := r.serve(ctx, grpcListener, httpListener)
	stop()
	if err != nil {
		log.Fatal(err)
	}
	counts := r.snapshot()
	for _, name := range slices.Sorted(maps.Keys(counts)) {
		log.Printf("%8d %q", counts[name], name)
	}
	log.Printf("gRPC exports had %d bytes recycled", r.recycler.Stats().Methods[exportMethod].RecycledBytes)
}

// serve runs both servers until ctx ends, or one of them fails.
func (r *receiver) serve(ctx context.Context, grpcListener, httpListener net.Listener) error {
	grpcServer := grpc.NewServer(r.recycler.ServerOptions()...)
	collectorpb.RegisterTraceServiceServer(grpcServer, r)
	defer grpcServer.GracefulStop()

	routes := http.NewServeMux()
	routes.HandleFunc("POST /v1/traces", r.exportOverHTTP)
	httpServer := &http.Server{Handler: routes, ReadTimeout: time.Minute}
	defer httpServer.Close()

	failed := make(chan error, 2)
	go func() { failed <- grpcServer.Serve(grpcListener) }()
	go func() { failed <- httpServer.Serve(httpListener) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
		return nil
	}
}
