package rebufflight_test

import (
	"context"
	"errors"
	"io"
	"net"
	"testing"

	"github.com/apache/arrow-go/v18/arrow/flight"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/rebuf/rebuf"
	"github.com/rebuf/rebuf/internal/testutil"
	"github.com/rebuf/rebuf/pool"
	"github.com/rebuf/rebuf/rebufflight"
	"github.com/rebuf/rebuf/rebuftest"
)

var methods = []string{
	"/arrow.flight.protocol.FlightService/DoGet",
	"/arrow.flight.protocol.FlightService/DoPut",
	"/arrow.flight.protocol.FlightService/DoExchange",
}

// A peer is one end of a connection. The zero peer is stock gRPC.
type peer struct {
	recycler *rebuf.Recycler
	pool     *pool.Pool // nil unless churn can reach the recycler's
	noScope  bool       // for a client

	// These follow the recycler's options, as Flight's middleware does.
	serverOptions []grpc.ServerOption
	dialOptions   []grpc.DialOption
}

// checked returns a peer that crashes on any use of expired memory, and fails on a leak.
func checked(t *testing.T, opts ...rebuf.Option) peer {
	return peer{recycler: rebuftest.New(t, opts...)}
}

// pooled returns a peer that really reuses its memory.
func pooled(t *testing.T, opts ...rebuf.Option) peer {
	t.Helper()
	p, err := pool.New()
	must(t, err)
	return peer{recycler: rebuf.New(append(opts, rebuf.WithPool(p))...), pool: p}
}

// churn overwrites all that has been recycled.
func (p peer) churn() {
	if p.pool != nil {
		testutil.Churn(p.pool)
	}
}

func (p peer) wantNothingBorrowed(t *testing.T) {
	t.Helper()
	if got := p.recycler.Stats().BorrowedBytes; got != 0 {
		t.Errorf("%d bytes are still borrowed, want none", got)
	}
}

// eachScopedPeer runs test with each kind of scope, checked and pooled.
func eachScopedPeer(t *testing.T, test func(*testing.T, peer)) {
	payloads, messages := rebuf.WithScopes(methods...), rebuf.WithMessageScopes(methods...)
	t.Run("checked", func(t *testing.T) { test(t, checked(t, payloads, rebuf.WithPayloadThreshold(1))) })
	t.Run("checked messages", func(t *testing.T) { test(t, checked(t, messages)) })
	t.Run("pooled", func(t *testing.T) { test(t, pooled(t, payloads)) })
	t.Run("pooled messages", func(t *testing.T) { test(t, pooled(t, messages)) })
}

// A route is a way for batches to travel.
type route struct {
	name     string
	toServer bool
	exchange bool
}

var (
	doGet  = route{name: "DoGet"}
	doPut  = route{name: "DoPut", toServer: true}
	routes = []route{
		doGet,
		doPut,
		{name: "DoExchange to client", exchange: true},
		{name: "DoExchange to server", exchange: true, toServer: true},
	}
)

// eachRoute runs test on each route, with each scoped peer.
func eachRoute(t *testing.T, test func(*testing.T, route, peer)) {
	for _, route := range routes {
		t.Run(route.name, func(t *testing.T) {
			eachScopedPeer(t, func(t *testing.T, p peer) { test(t, route, p) })
		})
	}
}

type (
	sendFunc    func(flight.DataStreamWriter) error
	receiveFunc func(rebufflight.DataStreamReader) error
)

// A service runs the same functions for every method.
type service struct {
	flight.BaseFlightServer
	send    sendFunc
	receive receiveFunc
}

func (s *service) DoGet(_ *flight.Ticket, stream flight.FlightService_DoGetServer) error {
	return s.send(stream)
}

func (s *service) DoPut(stream flight.FlightService_DoPutServer) error { return s.receive(stream) }

func (s *service) DoExchange(stream flight.FlightService_DoExchangeServer) error {
	if s.send != nil {
		return s.send(stream)
	}
	return s.receive(stream)
}

// connect serves on loopback. Stop returns once every handler has.
func connect(t testing.TB, server, client peer, s flight.FlightServer) (_ flight.Client, stop func()) {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	srv := grpc.NewServer(append(server.recycler.ServerOptions(), server.serverOptions...)...)
	flight.RegisterFlightServiceServer(srv, s)
	go func() { _ = srv.Serve(listener) }() // a failure shows in the calls
	opts := append(client.recycler.DialOptions(), grpc.WithTransportCredentials(insecure.NewCredentials()))
	conn, err := grpc.NewClient(listener.Addr().String(), append(opts, client.dialOptions...)...)
	must(t, err)
	return flight.NewClientFromConn(conn, nil), func() {
		conn.Close()
		srv.GracefulStop()
	}
}

// open returns a function that makes one call along the route, in a scope that it closes.
func (r route) open(
	t testing.TB, sender, receiver peer, send sendFunc, receive receiveFunc,
) (call func() error, stop func()) {
	t.Helper()
	server, client, s := sender, receiver, &service{send: send}
	if r.toServer {
		server, client, s = receiver, sender, &service{receive: receive}
	}
	conn, stop := connect(t, server, client, s)
	return func() error {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		if !client.noScope {
			var scope *rebuf.Scope
			ctx, scope = client.recycler.NewScope(ctx)
			defer scope.Close()
		}
		if r.toServer {
			return r.upload(ctx, conn, send)
		}
		return r.download(ctx, conn, receive)
	}, stop
}

// transfer makes one call, and returns when both ends have finished with it.
func (r route) transfer(t *testing.T, sender, receiver peer, send sendFunc, receive receiveFunc) error {
	t.Helper()
	call, stop := r.open(t, sender, receiver, send, receive)
	defer stop()
	return call()
}

func (r route) download(ctx context.Context, conn flight.Client, receive receiveFunc) error {
	var stream rebufflight.DataStreamReader
	var err error
	if r.exchange {
		stream, err = conn.DoExchange(ctx)
	} else {
		stream, err = conn.DoGet(ctx, &flight.Ticket{})
	}
	if err != nil {
		return err
	}
	return receive(stream)
}

func (r route) upload(ctx context.Context, conn flight.Client, send sendFunc) error {
	var stream interface {
		flight.DataStreamWriter
		grpc.ClientStream
	}
	var err error
	if r.exchange {
		stream, err = conn.DoExchange(ctx)
	} else {
		stream, err = conn.DoPut(ctx)
	}
	if err != nil {
		return err
	}
	if err := ignoreEOF(send(stream)); err != nil { // EOF means that RecvMsg has the status
		return err
	}
	if err := stream.CloseSend(); err != nil {
		return err
	}
	return ignoreEOF(stream.RecvMsg(new(flight.PutResult))) // no handler here replies
}

func ignoreEOF(err error) error {
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
