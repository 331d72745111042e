// Package joined hashes a request's parts on goroutines, and waits for them all before it returns.
package joined

import (
	"context"
	"crypto/sha256"
	"sync"
	"testing"

	"google.golang.org/grpc"

	"github.com/rebuf/rebuf"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/internal/drive"
	"github.com/rebuf/rebuf/internal/testpb"
	"github.com/rebuf/rebuf/rebuftest"
)

type server struct {
	testpb.UnimplementedBlobsServer
}

func (*server) Call(_ context.Context, req *testpb.Blob) (*testpb.Blob, error) {
	sums := make([][sha256.Size]byte, len(req.Parts))
	var wg sync.WaitGroup
	for i, part := range req.Parts {
		wg.Add(1)
		go func(data []byte) {
			defer wg.Done()
			sums[i] = sha256.Sum256(data)
		}(part.Data)
	}
	wg.Wait()

	reply := new(testpb.Blob)
	for _, sum := range sums {
		reply.Data = append(reply.Data, sum[:]...)
	}
	return reply, nil
}

// Run hashes three parts.
func Run(t testing.TB) {
	r := rebuftest.New(t, rebuf.WithScopes(testpb.Blobs_Call_FullMethodName))
	srv := grpc.NewServer(r.ServerOptions()...)
	testpb.RegisterBlobsServer(srv, &server{})
	conn := drive.Serve(t, srv)

	reply := drive.Call(t, conn, drive.Tree(3))
	drive.Recycled(t, r, testpb.Blobs_Call_FullMethodName)
	drive.Same(t, len(reply.Data), 3*sha256.Size)
}
