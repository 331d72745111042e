// Package unpackany queues the event in a request's Any, once it has unmarshalled it, which copies.
package unpackany

import (
	"context"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/anypb"

	"github.com/rebuf/rebuf"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/internal/drive"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/internal/records"
	"github.com/rebuf/rebuf/internal/testpb"
	"github.com/rebuf/rebuf/rebuftest"
)

type server struct {
	records.UnimplementedRecordsServer
	events chan<- proto.Message
}

func (s *server) Put(_ context.Context, req *records.Record) (*records.Record, error) {
	event, err := req.GetAny().UnmarshalNew()
	if err != nil {
		return nil, status.Errorf(codes.InvalidArgument, "event of type %s: %v", req.GetAny().GetTypeUrl(), err)
	}
	s.events <- event
	return &records.Record{}, nil
}

// Run publishes an event and reads it.
func Run(t testing.TB) {
	r := rebuftest.New(t, rebuf.WithScopes(records.Records_Put_FullMethodName))
	events := make(chan proto.Message, 1)
	srv := grpc.NewServer(r.ServerOptions()...)
	records.RegisterRecordsServer(srv, &server{events: events})
	conn := drive.Serve(t, srv)

	event, err := anypb.New(drive.Blob(0))
	drive.Must(t, err)
	drive.Put(t, conn, &records.Record{Any: event})
	drive.Recycled(t, r, records.Records_Put_FullMethodName)
	drive.Equal(t, (<-events).(*testpb.Blob).Data, drive.Payload(0))
}
