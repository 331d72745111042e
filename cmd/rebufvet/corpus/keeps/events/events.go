// Package events publishes events to subscribers' queues. The envelope is new, but its Any is the
// request's, whose Value is a payload.
package events

import (
	"context"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/anypb"

	"github.com/rebuf/rebuf"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/internal/drive"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/internal/records"
	"github.com/rebuf/rebuf/rebuftest"
)

type envelope struct {
	topic string
	event *anypb.Any
}

type exchange struct{ subscribers []chan<- envelope }

func (e *exchange) publish(ctx context.Context, env envelope) error {
	for _, subscriber := range e.subscribers {
		select {
		case subscriber <- env:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

type server struct {
	records.UnimplementedRecordsServer
	events *exchange
}

func (s *server) Put(ctx context.Context, req *records.Record) (*records.Record, error) {
	if err := s.events.publish(ctx, envelope{topic: req.Text, event: req.Any}); err != nil {
		return nil, status.FromContextError(err).Err()
	}
	return &records.Record{}, nil
}

// Run publishes an event, which a subscriber then unpacks.
func Run(t testing.TB) {
	r := rebuftest.New(t, rebuf.WithScopes(records.Records_Put_FullMethodName))
	inbox := make(chan envelope, 8)
	srv := grpc.NewServer(r.ServerOptions()...)
	records.RegisterRecordsServer(srv, &server{events: &exchange{subscribers: []chan<- envelope{inbox}}})
	conn := drive.Serve(t, srv)

	event, err := anypb.New(drive.Blob(0))
	drive.Must(t, err)
	drive.Put(t, conn, &records.Record{Text: "/blobs/create", Any: event})
	drive.Recycled(t, r, records.Records_Put_FullMethodName)

	env := <-inbox
	_, err = env.event.UnmarshalNew() // fault
	drive.Must(t, err)
}
