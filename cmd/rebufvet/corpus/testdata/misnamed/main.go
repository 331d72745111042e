// Misnamed scopes a name that no method has, and one that is not a constant.
package main

import (
	"os"

	"google.golang.org/grpc"

	"github.com/rebuf/rebuf"
	"github.com/rebuf/rebuf/internal/testpb"
)

func main() {
	r := rebuf.New(rebuf.WithScopes("/rebuf.test.blobs/Call", testpb.Blobs_Other_FullMethodName), rebuf.WithScopes(os.Args[1:]...))
	testpb.RegisterBlobsServer(grpc.NewServer(r.ServerOptions()...), testpb.UnimplementedBlobsServer{})
}
