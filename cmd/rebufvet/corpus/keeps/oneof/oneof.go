// Package oneof stores the value of a oneof. Its text case is harmless, but its bytes case is a
// payload.
package oneof

import (
	"context"
	"encoding/json"
	"sync"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/rebuf/rebuf"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/internal/drive"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/internal/records"
	"github.com/rebuf/rebuf/rebuftest"
)

type server struct {
	records.UnimplementedRecordsServer
	mu     sync.Mutex
	values []any
}

func (s *server) Put(_ context.Context, req *records.Record) (*records.Record, error) {
	var value any
	switch choice := req.Choice.(type) {
	case *records.Record_ChosenText:
		value = choice.ChosenText
	case *records.Record_ChosenData:
		value = choice.ChosenData
	default:
		return nil, status.Error(codes.InvalidArgument, "want text or data")
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.values = append(s.values, value)
	return &records.Record{}, nil
}

func (s *server) export() ([]byte, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return json.Marshal(s.values) // fault
}

// Run stores bytes and exports them.
func Run(t testing.TB) {
	r := rebuftest.New(t, rebuf.WithScopes(records.Records_Put_FullMethodName))
	s := &server{}
	srv := grpc.NewServer(r.ServerOptions()...)
	records.RegisterRecordsServer(srv, s)
	conn := drive.Serve(t, srv)

	drive.Put(t, conn, &records.Record{Choice: &records.Record_ChosenData{ChosenData: drive.Payload(0)}})
	drive.Recycled(t, r, records.Records_Put_FullMethodName)
	_, err := s.export()
	drive.Must(t, err)
}
