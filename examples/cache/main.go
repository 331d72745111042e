// Cache is a unary gRPC cache that sends its values without copying them, and
// may evict one while responses still refer to it.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"math"
	"net"
	"os"
	"os/signal"
	"path/filepath"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/rebuf/rebuf"
	"github.com/rebuf/rebuf/examples/cache/cachepb"
)

const usage = `usage:
  cache [flags] serve [FILE...]  serve, with each FILE mapped under its base name
  cache [flags] put KEY FILE     store FILE's bytes
  cache [flags] get KEY          print a value`

func main() {
	log.SetFlags(0)
	address := flag.String("addr", "127.0.0.1:7433", "where to listen or connect")
	capacity := flag.Int("capacity", 256<<20, "the bytes that the server keeps")
	flag.Usage = func() {
		log.Print(usage)
		flag.PrintDefaults()
	}
	flag.Parse()

	r := rebuf.New(rebuf.WithScopes(scopedMethods...))
	r.Install() // before anything uses gRPC
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(ctx, r, *address, *capacity, flag.Args(), os.Stdout)
	stop()
	if err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, r *rebuf.Recycler, address string, capacity int, args []string, out io.Writer) error {
	switch {
	case capacity <= 0:
		return fmt.Errorf("-capacity %d is not positive", capacity)
	case len(args) >= 1 && args[0] == "serve":
		return serve(ctx, newCache(r, capacity), address, args[1:], out)
	case len(args) == 3 && args[0] == "put":
		value, err := os.ReadFile(args[2])
		if err != nil {
			return err
		}
		return call(r, address, func(client cachepb.CacheClient) error {
			_, err := client.Put(ctx, &cachepb.PutRequest{Key: args[1], Value: value})
			return err
		})
	case len(args) == 2 && args[0] == "get":
		return call(r, address, func(client cachepb.CacheClient) error {
			ctx, scope := r.NewScope(ctx)
			defer scope.Close() // ends the loan of the value
			resp, err := client.Get(ctx, &cachepb.GetRequest{Key: args[1]}, grpc.MaxCallRecvMsgSize(math.MaxInt32))
			if err == nil {
				_, err = out.Write(resp.GetValue())
			}
			return err
		})
	}
	return errors.New(usage)
}

// serve runs the server until ctx ends.
func serve(ctx context.Context, c *cache, address string, files []string, out io.Writer) error {
	defer c.empty()
	for _, path := range files {
		data, unmap, err := mapFile(path)
		if err != nil {
			return err
		}
		if err := c.store(filepath.Base(path), c.recycler.Wrap(data, unmap)); err != nil {
			return err
		}
	}
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return err
	}
	server := grpc.NewServer(c.recycler.ServerOptions()...)
	cachepb.RegisterCacheServer(server, c)
	context.AfterFunc(ctx, server.Stop)
	fmt.Fprintln(out, "serving on", listener.Addr())
	return server.Serve(listener)
}

func call(r *rebuf.Recycler, address string, use func(cachepb.CacheClient) error) error {
	conn, err := grpc.NewClient(address, append(r.DialOptions(), grpc.WithTransportCredentials(insecure.NewCredentials()))...)
	if err != nil {
		return err
	}
	defer conn.Close()
	return use(cachepb.NewCacheClient(conn))
}
