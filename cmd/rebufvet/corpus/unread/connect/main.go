// Connect mixes gRPC handlers that are safe by themselves with Connect's handlers and clients.
package main

import (
	"context"
	"net/http"

	"connectrpc.com/connect/v2"
	"connectrpc.com/connect/v2/connecthttp"
	"google.golang.org/genproto/googleapis/bytestream"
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

type reader struct {
	bytestream.ByteStreamServer
	backend testpbconnect.BlobsClient
	last    *testpb.Blob
}

func (r *reader) Read(_ *bytestream.ReadRequest, stream bytestream.ByteStream_ReadServer) (err error) {
	r.last, err = r.backend.Call(stream.Context(), new(testpb.Blob))
	return err
}

func (*reader) Write(stream bytestream.ByteStream_WriteServer) error {
	_, err := stream.Recv()
	return err
}

func ignore(context.Context, connect.Spec, connect.ServerStream) error { return nil }

func main() {
	r := rebuf.New(rebuf.WithScopes(testpbconnect.BlobsCallProcedure))
	client := rebufconnect.NewClient(r, connecthttp.NewTransport(http.DefaultClient, "http://localhost"))

	grpcServer := grpc.NewServer(r.ServerOptions()...)
	testpb.RegisterBlobsServer(grpcServer, echo{})
	bytestream.RegisterByteStreamServer(grpcServer, &reader{backend: testpbconnect.NewBlobsClient(client)})

	server := rebufconnect.NewServer(r)
	testpbconnect.RegisterBlobsHandler(server, testpbconnect.UnimplementedBlobsHandler{})
	server.Register(connect.Method{Spec: connect.Spec{Procedure: "/google.bytestream.ByteStream/Write"}, Handler: ignore})
}
