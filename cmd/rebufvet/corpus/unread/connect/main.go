// Connect serves one name through both gRPC and Connect, and has a Connect client too.
package main

import (
	"context"
	"net/http"

	"connectrpc.com/connect/v2"
	"connectrpc.com/connect/v2/connecthttp"
	"google.golang.org/grpc"

	"github.com/rebuf/rebuf"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/internal/testpbconnect"
	"github.com/rebuf/rebuf/internal/testpb"
	"github.com/rebuf/rebuf/rebufconnect"
)

type echo struct {
	testpb.UnimplementedBlobsServer
}

func (echo) Call(_ context.Context, req *testpb.Blob) (*testpb.Blob, error) { return req, nil }

func ping(context.Context, connect.Spec, connect.ServerStream) error { return nil }

func main() {
	const pingProcedure = "/rebuf.test.Pings/Ping"
	r := rebuf.New(rebuf.WithScopes(testpbconnect.BlobsCallProcedure, pingProcedure))
	testpb.RegisterBlobsServer(grpc.NewServer(r.ServerOptions()...), echo{})

	server := rebufconnect.NewServer(r)
	testpbconnect.RegisterBlobsHandler(server, testpbconnect.UnimplementedBlobsHandler{})
	server.Register(connect.Method{Spec: connect.Spec{Procedure: pingProcedure}, Handler: ping})
	rebufconnect.NewClient(r, connecthttp.NewTransport(http.DefaultClient, "http://localhost"))
}
