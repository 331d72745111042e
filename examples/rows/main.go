// Rows runs a read-heavy server, which decodes rows from storage and builds its replies in
// recycled memory. It reads them all through a client, and says what that allocated.
package main

import (
	"context"
	"flag"
	"log"
	"net"
	"runtime"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/rebuf/rebuf"
	"github.com/rebuf/rebuf/examples/rows/rowspb"
)

const storedRows = 20_000

func main() {
	log.SetFlags(0)
	stock := flag.Bool("stock", false, "turn rebuf off, to compare")
	flag.Parse()
	if flag.NArg() > 0 {
		log.Fatalf("unexpected argument %q; see -help", flag.Arg(0))
	}
	var r *rebuf.Recycler // nil is off
	if !*stock {
		// The client's replies are borrowed whole, so that neither end makes garbage.
		r = rebuf.New(scopes, rebuf.WithMessageScopes(rowspb.Rows_List_FullMethodName))
	}
	r.Install() // before anything uses gRPC
	if err := run(context.Background(), r); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, r *rebuf.Recycler) error {
	client, stop, err := start(r)
	if err != nil {
		return err
	}
	defer stop()
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	rows := 0
	for page := range uint32(500) {
		count, err := countRows(ctx, r, client, page*pageRows%storedRows)
		if err != nil {
			return err
		}
		rows += count
	}
	runtime.ReadMemStats(&after)
	log.Printf("read %d rows; both ends together allocated %d bytes for each", rows, (after.TotalAlloc-before.TotalAlloc)/uint64(rows))
	return nil
}

func countRows(ctx context.Context, r *rebuf.Recycler, client rowspb.RowsClient, first uint32) (int, error) {
	ctx, scope := r.NewScope(ctx)
	defer scope.Close() // the page is valid until here
	page, err := client.List(ctx, &rowspb.Range{First: first, Count: pageRows})
	return len(page.GetRows()), err
}

// start runs a server on a free port, and connects to it.
func start(r *rebuf.Recycler) (_ rowspb.RowsClient, stop func(), _ error) {
	rows, err := newServer(storedRows)
	if err != nil {
		return nil, nil, err
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, nil, err
	}
	server := grpc.NewServer(r.ServerOptions()...)
	rowspb.RegisterRowsServer(server, rows)
	go server.Serve(listener) //nolint:errcheck // a failure shows in the calls
	conn, err := grpc.NewClient(listener.Addr().String(), append(r.DialOptions(), grpc.WithTransportCredentials(insecure.NewCredentials()))...)
	if err != nil {
		server.Stop()
		return nil, nil, err
	}
	return rowspb.NewRowsClient(conn), func() {
		conn.Close()
		server.GracefulStop()
	}, nil
}
