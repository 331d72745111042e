// Newcomer is a program from outside the repository. It moves a payload through
// rebuf, and fails unless the bytes arrive whole in borrowed memory.
package main

import (
	"bytes"
	"context"
	"crypto/rand"
	"fmt"
	"log"
	"net"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/interop/grpc_testing"

	"github.com/rebuf/rebuf"
)

const method = grpc_testing.TestService_UnaryCall_FullMethodName

type echo struct {
	grpc_testing.UnimplementedTestServiceServer
}

func (echo) UnaryCall(_ context.Context, req *grpc_testing.SimpleRequest) (*grpc_testing.SimpleResponse, error) {
	return &grpc_testing.SimpleResponse{Payload: req.GetPayload()}, nil
}

func main() {
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	r := rebuf.New(rebuf.WithScopes(method))
	r.Install()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	server := grpc.NewServer(r.ServerOptions()...)
	grpc_testing.RegisterTestServiceServer(server, echo{})
	go server.Serve(listener)
	defer server.Stop()
	conn, err := grpc.NewClient(listener.Addr().String(), append(r.DialOptions(), grpc.WithTransportCredentials(insecure.NewCredentials()))...)
	if err != nil {
		return err
	}
	defer conn.Close()

	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	ctx, scope := r.NewScope(ctx)
	defer scope.Close()
	sent := make([]byte, 1<<20)
	rand.Read(sent)
	resp, err := grpc_testing.NewTestServiceClient(conn).UnaryCall(ctx, &grpc_testing.SimpleRequest{Payload: &grpc_testing.Payload{Body: sent}})
	if err != nil {
		return err
	}
	if !bytes.Equal(resp.GetPayload().GetBody(), sent) {
		return fmt.Errorf("%d bytes came back changed", len(sent))
	}
	if lifted := r.Stats().Methods[method].LiftedBytes; lifted != 2*uint64(len(sent)) {
		return fmt.Errorf("%d bytes were borrowed, want %d each way", lifted, len(sent))
	}
	fmt.Printf("moved %d bytes each way on grpc-go %s\n", len(sent), grpc.Version)
	return nil
}
