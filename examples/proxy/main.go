// Proxy forwards google.bytestream.ByteStream calls to another server, such as
// blobstore, and makes no garbage of their payloads.
package main

import (
	"context"
	"flag"
	"log"
	"net"
	"os"
	"os/signal"

	"google.golang.org/genproto/googleapis/bytestream"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/rebuf/rebuf"
	"github.com/rebuf/rebuf/examples/blobstore/blobs"
)

func main() {
	log.SetFlags(0)
	address := flag.String("addr", "127.0.0.1:7432", "where to listen")
	backend := flag.String("backend", "127.0.0.1:7431", "the server to forward to")
	flag.Parse()
	if flag.NArg() > 0 {
		log.Fatalf("unexpected argument %q; see -help", flag.Arg(0))
	}
	if _, _, err := net.SplitHostPort(*backend); err != nil {
		log.Fatalf("-backend %q is not HOST:PORT", *backend)
	}
	listener, err := net.Listen("tcp", *address)
	if err != nil {
		log.Fatal(err)
	}
	log.Printf("forwarding %s to %s", listener.Addr(), *backend)

	r := rebuf.New(rebuf.WithScopes(blobs.ScopedMethods()...))
	r.Install() // before anything uses gRPC
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err = serve(ctx, r, listener, *backend)
	stop()
	if err != nil {
		log.Fatal(err)
	}
	for method, stats := range r.Stats().Methods {
		log.Printf("%s: received %d bytes into recycled memory", method, stats.LiftedBytes)
	}
}

// serve forwards calls until ctx ends. One Recycler serves both sides, so that
// outgoing calls can borrow from the scopes of incoming ones.
func serve(ctx context.Context, r *rebuf.Recycler, listener net.Listener, backend string) error {
	conn, err := grpc.NewClient(backend, append(r.DialOptions(), grpc.WithTransportCredentials(insecure.NewCredentials()))...)
	if err != nil {
		return err
	}
	defer conn.Close()
	server := grpc.NewServer(r.ServerOptions()...)
	bytestream.RegisterByteStreamServer(server, proxy{bytestream.NewByteStreamClient(conn)})
	context.AfterFunc(ctx, server.Stop)
	return server.Serve(listener)
}
