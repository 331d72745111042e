// Connect is a program from outside the repository. It moves a payload through
// rebufconnect, and fails unless the bytes arrive whole in borrowed memory.
package main

import (
	"bytes"
	"context"
	"crypto/rand"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"

	"connectrpc.com/connect/v2"
	"connectrpc.com/connect/v2/connecthttp"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/rebuf/rebuf"
	"github.com/rebuf/rebuf/rebufconnect"
)

const procedure = "/example.Bytes/Echo"

func echo(_ context.Context, _ connect.Spec, stream connect.ServerStream) error {
	request := new(wrapperspb.BytesValue)
	if err := stream.Receive(request); err != nil {
		return err
	}
	return stream.Send(request)
}

func main() {
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	r := rebuf.New(rebuf.WithScopes(procedure))
	spec := connect.Spec{Procedure: procedure}
	server, mux := rebufconnect.NewServer(r), http.NewServeMux()
	server.Register(connect.Method{Spec: spec, Handler: echo})
	connecthttp.Mount(mux, server, rebufconnect.WithCodecs(r))
	site := httptest.NewServer(mux)
	defer site.Close()
	client := rebufconnect.NewClient(r, connecthttp.NewTransport(site.Client(), site.URL, rebufconnect.WithCodecs(r)))

	ctx, scope := r.NewScope(context.Background())
	defer scope.Close()
	sent, reply := make([]byte, 1<<20), new(wrapperspb.BytesValue)
	rand.Read(sent)
	if err := client.CallUnary(ctx, spec, wrapperspb.Bytes(sent), reply); err != nil {
		return err
	}
	if !bytes.Equal(reply.GetValue(), sent) {
		return fmt.Errorf("%d bytes came back changed", len(sent))
	}
	if lifted := r.Stats().Methods[procedure].LiftedBytes; lifted != 2*uint64(len(sent)) {
		return fmt.Errorf("%d bytes were borrowed, want %d each way", lifted, len(sent))
	}
	fmt.Printf("moved %d bytes each way on Connect %s\n", len(sent), connect.Version)
	return nil
}
