// Package numberlist stores a series of samples. It has no bytes at all, but WithMessageScopes
// lends lists of numbers.
package numberlist

import (
	"context"
	"slices"
	"sync"
	"testing"

	"google.golang.org/grpc"

	"github.com/rebuf/rebuf"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/internal/drive"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/internal/records"
	"github.com/rebuf/rebuf/internal/testpb"
	"github.com/rebuf/rebuf/rebuftest"
)

type server struct {
	mu     sync.Mutex
	series map[string][]int64
}

func (s *server) Put(_ context.Context, req *testpb.Proto3) (*testpb.Proto3, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.series[req.GetText()] = req.GetNumbers()
	return &testpb.Proto3{}, nil
}

func (s *server) peak(name string) int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Max(s.series[name]) // fault
}

// Run stores a series and finds its peak.
func Run(t testing.TB) {
	r := rebuftest.New(t, rebuf.WithMessageScopes(records.PutFullMethodName))
	s := &server{series: map[string][]int64{}}
	srv := grpc.NewServer(r.ServerOptions()...)
	records.RegisterRecordsServer(srv, s)
	conn := drive.Serve(t, srv)

	drive.Put(t, conn, &testpb.Proto3{Text: "load", Numbers: []int64{3, 9, 4}})
	drive.Recycled(t, r, records.PutFullMethodName)
	drive.Same(t, s.peak("load"), 9)
}
