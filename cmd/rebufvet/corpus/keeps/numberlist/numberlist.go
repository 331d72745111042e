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
	"github.com/rebuf/rebuf/rebuftest"
)

type server struct {
	records.UnimplementedRecordsServer
	mu     sync.Mutex
	series map[string][]int64
}

func (s *server) Put(_ context.Context, req *records.Record) (*records.Record, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.series[req.GetText()] = req.GetNumbers()
	return &records.Record{}, nil
}

func (s *server) peak(name string) int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Max(s.series[name]) // fault
}

// Run stores a series and finds its peak.
func Run(t testing.TB) {
	r := rebuftest.New(t, rebuf.WithMessageScopes(records.Records_Put_FullMethodName))
	s := &server{series: map[string][]int64{}}
	srv := grpc.NewServer(r.ServerOptions()...)
	records.RegisterRecordsServer(srv, s)
	conn := drive.Serve(t, srv)

	drive.Put(t, conn, &records.Record{Text: "load", Numbers: []int64{3, 9, 4}})
	drive.Recycled(t, r, records.Records_Put_FullMethodName)
	drive.Same(t, s.peak("load"), 9)
}
