package rebuf_test

import (
	"context"
	"net"
	"sync/atomic"
	"testing"

	"google.golang.org/grpc"

	"github.com/rebuf/rebuf"
	"github.com/rebuf/rebuf/internal/testpb"
)

// A gauge records the largest read and write asked of a connection.
type gauge struct {
	net.Conn
	read, written atomic.Int64
}

func (g *gauge) Read(p []byte) (int, error) {
	g.read.Store(max(g.read.Load(), int64(len(p))))
	return g.Conn.Read(p)
}

func (g *gauge) Write(p []byte) (int, error) {
	g.written.Store(max(g.written.Load(), int64(len(p))))
	return g.Conn.Write(p)
}

// A gaugedListener serves one connection.
type gaugedListener struct {
	net.Listener
	gauge
}

func (l *gaugedListener) Close() error { return l.Listener.Close() }

func (l *gaugedListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	l.Conn = conn
	return &l.gauge, nil
}

func TestBulkTransportMakesLargerSystemCalls(t *testing.T) {
	const usual = 32 << 10
	for bulk, opts := range map[bool][]rebuf.Option{false: nil, true: {rebuf.WithBulkTransport()}} {
		g := newRig(t, opts...)
		inner, err := net.Listen("tcp", "127.0.0.1:0")
		g.must(err)
		listener, client := &gaugedListener{Listener: inner}, new(gauge)
		server := grpc.NewServer(g.r.ServerOptions()...)
		testpb.RegisterBlobsServer(server, service{handlers: handlers{call: echo}})
		go func() { _ = server.Serve(listener) }()
		t.Cleanup(server.Stop)
		conn, err := grpc.NewClient(inner.Addr().String(), append(g.r.DialOptions(), insecureCredentials,
			grpc.WithContextDialer(func(ctx context.Context, addr string) (_ net.Conn, err error) {
				client.Conn, err = new(net.Dialer).DialContext(ctx, "tcp", addr)
				return client, err
			}))...)
		g.must(err)
		t.Cleanup(func() { conn.Close() })
		g.BlobsClient = testpb.NewBlobsClient(conn)
		g.check("an echo", g.call(t.Context(), newBlob(1, stallSize)))
		for _, end := range []*gauge{client, &listener.gauge} {
			if (end.read.Load() > usual) != bulk || (end.written.Load() > usual) != bulk {
				t.Errorf("bulk %v: reads of %d bytes, and writes of %d", bulk, end.read.Load(), end.written.Load())
			}
		}
	}
}
