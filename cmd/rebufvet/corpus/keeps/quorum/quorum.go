// Package quorum writes to three replicas and returns when two have answered. The third goroutine
// outlives the call.
package quorum

import (
	"context"
	"sync"
	"testing"

	"google.golang.org/grpc"

	"github.com/rebuf/rebuf"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/internal/drive"
	"github.com/rebuf/rebuf/internal/testpb"
	"github.com/rebuf/rebuf/rebuftest"
)

type replica struct {
	sync.Mutex
	data []byte
}

func (r *replica) write(data []byte) {
	r.Lock()
	defer r.Unlock()
	r.data = append(r.data, data...) // fault
}

type server struct {
	testpb.UnimplementedBlobsServer
	replicas [3]replica
	writes   sync.WaitGroup
}

func (s *server) Call(_ context.Context, req *testpb.Blob) (*testpb.Blob, error) {
	acks := make(chan struct{}, len(s.replicas))
	for i := range s.replicas {
		s.writes.Go(func() {
			s.replicas[i].write(req.Data)
			acks <- struct{}{}
		})
	}
	for range len(s.replicas)/2 + 1 {
		<-acks
	}
	return &testpb.Blob{}, nil
}

// Run writes while one replica is stalled.
func Run(t testing.TB) {
	r := rebuftest.New(t, rebuf.WithScopes(testpb.Blobs_Call_FullMethodName))
	s := &server{}
	srv := grpc.NewServer(r.ServerOptions()...)
	testpb.RegisterBlobsServer(srv, s)
	conn := drive.Serve(t, srv)

	s.replicas[2].Lock()
	drive.Call(t, conn, drive.Blob(0))
	drive.Recycled(t, r, testpb.Blobs_Call_FullMethodName)
	s.replicas[2].Unlock()
	s.writes.Wait()
}
