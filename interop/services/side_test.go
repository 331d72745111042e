package services

import (
	"net"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/rebuf/rebuf"
	"github.com/rebuf/rebuf/internal/testutil"
	"github.com/rebuf/rebuf/rebuftest"
)

// A side is how a client or a server is set up.
type side struct {
	recycler      *rebuf.Recycler // nil for stock gRPC
	serverOptions []grpc.ServerOption
	dialOptions   []grpc.DialOption
}

// A setup makes a side that scopes the given methods, if it has scopes at all.
type setup func(tb testing.TB, methods ...string) side

func sideOf(r *rebuf.Recycler) side {
	return side{recycler: r, serverOptions: r.ServerOptions(), dialOptions: r.DialOptions()}
}

func stock(testing.TB, ...string) side { return side{} }

// forced has a Recycler that is not installed, so its options force its codec on this side alone.
func forced(_ testing.TB, methods ...string) side {
	return sideOf(rebuf.New(rebuf.WithScopes(methods...)))
}

// install sets the process up as a program would, with one Recycler for all its sides.
// The methods must include those of every side.
func install(methods ...string) setup {
	r := rebuf.New(rebuf.WithScopes(methods...))
	r.Install()
	return func(testing.TB, ...string) side { return sideOf(r) }
}

// checked fails the test on any use of expired bytes.
func checked(tb testing.TB, methods ...string) side {
	return sideOf(rebuftest.New(tb, rebuf.WithScopes(methods...)))
}

// strict also fails it if no loan of some method expired.
func strict(tb testing.TB, methods ...string) side {
	return sideOf(rebuftest.New(tb, rebuf.WithScopes(methods...), rebuftest.Strict()))
}

// eachSetup runs test under a checker, and with memory that is really reused. Each side has a
// Recycler of its own, so that its calls are counted apart. At most one of those can be installed.
func eachSetup(t *testing.T, checker setup, test func(t *testing.T, newSide setup)) {
	t.Run("rebuftest", func(t *testing.T) { test(t, checker) })
	t.Run("churned", func(t *testing.T) { test(t, churned) })
	runAlone(t, "installed", func(t *testing.T) { test(t, churnedWithFirstInstalled()) })
}

// connect has serve run a server on loopback until the test ends, and dials it.
func connect(tb testing.TB, server, client side, serve func(*grpc.Server, net.Listener) error) *grpc.ClientConn {
	tb.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(tb, err)
	// Handlers must be gone before their directory is removed, and before checking ends.
	srv := grpc.NewServer(append(server.serverOptions, grpc.WaitForHandlers(true))...)
	go serve(srv, listener) //nolint:errcheck // a failure shows in the calls
	tb.Cleanup(srv.Stop)

	plaintext := grpc.WithTransportCredentials(insecure.NewCredentials())
	conn, err := grpc.NewClient(listener.Addr().String(), append(client.dialOptions, plaintext)...)
	must(tb, err)
	tb.Cleanup(func() { conn.Close() })
	return conn
}

// settled returns a method's statistics once all its calls have an outcome. A server's
// call ends a moment after its client has the reply.
func (s side) settled(t *testing.T, method string) rebuf.MethodStats {
	t.Helper()
	testutil.Eventually(t, "every call of "+method+" has ended", func() bool {
		stats := s.recycler.Stats().Methods[method]
		a := stats.Abandoned
		abandoned := a.Failed + a.Canceled + a.Requested + a.Disabled + a.OtherCodec + a.Overflowed + a.UnscopedHandler
		return stats.Recycled+abandoned == stats.Calls
	})
	return s.recycler.Stats().Methods[method]
}

// wantRecycled checks how many calls of a method recycled, and what became of the bytes
// received. Small fields are not borrowed. About nine tenths of the rest are given back: not
// a stream's last message, nor one that a collection takes while the stream waits.
func (s side) wantRecycled(t *testing.T, method string, calls int, received int64) {
	t.Helper()
	stats := s.settled(t, method)
	if stats.Recycled != uint64(calls) {
		t.Errorf("%s: want %d calls recycled, got %+v", method, calls, stats)
	}
	if stats.LiftedBytes < uint64(received)*3/4 {
		t.Errorf("%s: want most of %d bytes borrowed, got %+v", method, received, stats)
	}
	// A call's bytes can be counted a moment after its outcome.
	testutil.Eventually(t, "a quarter of the bytes of "+method+" are recycled", func() bool {
		return s.recycler.Stats().Methods[method].RecycledBytes >= uint64(received)/4
	})
}

// wantOneAbandoned checks that one call of a method left its memory to the collector.
func (s side) wantOneAbandoned(t *testing.T, method string) {
	t.Helper()
	stats := s.settled(t, method)
	if stats.Abandoned.Failed+stats.Abandoned.Canceled != 1 {
		t.Errorf("%s: want one call failed or canceled, got %+v", method, stats)
	}
}
