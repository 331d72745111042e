// Proxy has two methods that are safe one at a time: Other keeps a reply of Call.
package main

import (
	"context"

	"google.golang.org/grpc"

	"github.com/rebuf/rebuf/internal/testpb"
)

type proxy struct {
	testpb.UnimplementedBlobsServer
	backend testpb.BlobsClient
	cached  *testpb.Blob
}

func (p *proxy) Call(ctx context.Context, req *testpb.Blob) (*testpb.Blob, error) {
	return p.backend.Call(ctx, req)
}

func (p *proxy) Other(ctx context.Context, req *testpb.Blob) (_ *testpb.Blob, err error) {
	if p.cached == nil {
		p.cached, err = p.backend.Call(ctx, req)
	}
	return p.cached, err
}

func main() {
	conn, _ := grpc.NewClient("localhost:0")
	testpb.RegisterBlobsServer(grpc.NewServer(), &proxy{backend: testpb.NewBlobsClient(conn)})
}
