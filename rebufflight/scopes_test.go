package rebufflight_test

import (
	"context"
	"testing"

	"github.com/apache/arrow-go/v18/arrow/flight"
	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/proto"

	"github.com/rebuf/rebuf"
	"github.com/rebuf/rebuf/rebufflight"
)

// wantIntact sends batches from one peer to another, which retains them all past the call.
// Around wraps the receiving side.
func wantIntact(t *testing.T, route route, p peer, around func(receiveFunc) receiveFunc) {
	t.Helper()
	batches := series(4, changingDictionary)
	var retained shelf
	must(t, route.transfer(t, p, p, sendRecycled(p.recycler, batches), around(reading(retained.retain))))
	p.churn()
	retained.check(t, batches)
}

func unwrapped(receive receiveFunc) receiveFunc { return receive }

func TestWithoutScopes(t *testing.T) {
	for _, route := range routes {
		t.Run(route.name, func(t *testing.T) {
			t.Run("nil Recycler", func(t *testing.T) { wantIntact(t, route, peer{}, unwrapped) })
			t.Run("no scoped method", func(t *testing.T) { wantIntact(t, route, checked(t), unwrapped) })
			t.Run("another scoped method", func(t *testing.T) {
				p := checked(t, rebuf.WithScopes("/arrow.flight.protocol.FlightService/DoAction"))
				wantIntact(t, route, p, unwrapped)
			})
			t.Run("no client scope", func(t *testing.T) {
				p := checked(t, rebuf.WithScopes(methods...))
				p.noScope = true
				wantIntact(t, route, p, unwrapped)
			})
		})
	}
}

// A wrappedStream lets a test replace either method.
type wrappedStream struct {
	recv func() (*flight.FlightData, error)
	ctx  func() context.Context
}

func (s wrappedStream) Recv() (*flight.FlightData, error) { return s.recv() }
func (s wrappedStream) Context() context.Context          { return s.ctx() }

// A hook sees each received message, and returns the one to pass on.
type hook func(ctx context.Context, index int, data *flight.FlightData) *flight.FlightData

func afterRecv(change hook) func(receiveFunc) receiveFunc {
	return func(receive receiveFunc) receiveFunc {
		return func(stream rebufflight.DataStreamReader) error {
			index := -1
			return receive(wrappedStream{ctx: stream.Context, recv: func() (*flight.FlightData, error) {
				data, err := stream.Recv()
				if err != nil {
					return nil, err
				}
				index++
				return change(stream.Context(), index, data), nil
			}})
		}
	}
}

func TestInterruptionInMidStream(t *testing.T) {
	for name, interrupt := range map[string]func(*rebuf.Recycler, *rebuf.Scope) error{
		"Disable": func(r *rebuf.Recycler, _ *rebuf.Scope) error { return r.Disable() },
		"Abandon": func(_ *rebuf.Recycler, s *rebuf.Scope) error {
			s.Abandon()
			return nil
		},
		"Close": func(_ *rebuf.Recycler, s *rebuf.Scope) error {
			s.Close()
			return nil
		},
	} {
		t.Run(name, func(t *testing.T) {
			eachRoute(t, func(t *testing.T, route route, p peer) {
				interrupting := func(ctx context.Context, index int, data *flight.FlightData) *flight.FlightData {
					var err error
					switch index {
					case 4: // between the second batch's Recv and its Keep
						err = interrupt(p.recycler, rebuf.ScopeFrom(ctx))
					case 6:
						err = p.recycler.Enable()
					}
					if err != nil {
						t.Error(err)
					}
					return data
				}
				wantIntact(t, route, p, afterRecv(interrupting))
			})
		})
	}
}

func TestWrapperCopiesMessages(t *testing.T) {
	copies := map[string]hook{
		"deep": func(_ context.Context, _ int, data *flight.FlightData) *flight.FlightData {
			return proto.CloneOf(data)
		},
		"shallow": func(_ context.Context, _ int, data *flight.FlightData) *flight.FlightData {
			return &flight.FlightData{DataHeader: data.DataHeader, DataBody: data.DataBody}
		},
	}
	for name, change := range copies {
		t.Run(name, func(t *testing.T) {
			eachRoute(t, func(t *testing.T, route route, p peer) { wantIntact(t, route, p, afterRecv(change)) })
		})
	}
}

// A middleware replaces the context of each call.
type middleware func(context.Context) context.Context

func (m middleware) StartCall(ctx context.Context) context.Context { return m(ctx) }
func (m middleware) CallCompleted(context.Context, error)          {}

func (m middleware) install(p peer) peer {
	p.serverOptions = []grpc.ServerOption{grpc.ChainStreamInterceptor(flight.CreateServerMiddleware(m).Stream)}
	p.dialOptions = []grpc.DialOption{grpc.WithChainStreamInterceptor(flight.CreateClientMiddleware(m).Stream)}
	return p
}

func TestMiddleware(t *testing.T) {
	for name, m := range map[string]middleware{
		"adds a value": func(ctx context.Context) context.Context {
			return metadata.AppendToOutgoingContext(ctx, "key", "value")
		},
		"hides the scope": func(context.Context) context.Context { return t.Context() },
	} {
		t.Run(name, func(t *testing.T) {
			eachRoute(t, func(t *testing.T, route route, p peer) { wantIntact(t, route, m.install(p), unwrapped) })
		})
	}
}
