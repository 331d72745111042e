package trial

import (
	"context"
	"crypto/tls"
	"errors"
	"math"
	"net"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
)

// Transport holds the settings under the codec, which all contenders share.
// The zero value leaves gRPC's and the kernel's defaults.
type Transport struct {
	SocketBuffer       int  `json:"socket_buffer_bytes,omitzero"` // the kernel's, in each direction
	ReadBuffer         int  `json:"read_buffer_bytes,omitzero"`   // gRPC's, as are the rest
	WriteBuffer        int  `json:"write_buffer_bytes,omitzero"`
	StreamWindow       int  `json:"stream_window_bytes,omitzero"`
	ConnWindow         int  `json:"conn_window_bytes,omitzero"`
	PrivateWriteBuffer bool `json:"private_write_buffer,omitzero"` // not shared between connections
	WrappedConn        bool `json:"wrapped_conn,omitzero"`         // hides the socket, so gRPC reads through a buffer of its own
}

// A loopback is a TCP listener on this machine, and the way to reach it.
type loopback struct {
	net.Listener
	settings             Transport
	wiring               wiring
	serverTLS, clientTLS *tls.Config // nil without TLS
	// opened, if set, is told of both ends of each connection, on any goroutine.
	opened func(*net.TCPConn)
}

const loopbackHost = "127.0.0.1"

// newLoopback takes a nil wiring for the default.
func newLoopback(spec Spec, wire wiring) (l *loopback, err error) {
	if wire == nil {
		wire = defaultWiring
	}
	l = &loopback{settings: spec.Transport, wiring: wire}
	if spec.TLS {
		l.serverTLS, l.clientTLS = spec.Identity.Presenting(), spec.Identity.Trusting()
	}
	l.Listener, err = net.Listen("tcp", net.JoinHostPort(loopbackHost, "0"))
	return l, err
}

// Accept returns the next connection, before any TLS handshake.
func (l *loopback) Accept() (net.Conn, error) {
	return l.tune(l.Listener.Accept())
}

func (l *loopback) dial(ctx context.Context, address string) (net.Conn, error) {
	return l.tune(new(net.Dialer).DialContext(ctx, "tcp", address))
}

func (l *loopback) tune(conn net.Conn, err error) (net.Conn, error) {
	if err != nil {
		return nil, err
	}
	tcp, size := conn.(*net.TCPConn), l.settings.SocketBuffer
	if l.opened != nil {
		l.opened(tcp)
	}
	if l.settings.WrappedConn {
		conn = struct{ net.Conn }{conn}
	}
	if size == 0 {
		return conn, nil
	}
	if err := errors.Join(tcp.SetReadBuffer(size), tcp.SetWriteBuffer(size)); err != nil {
		conn.Close()
		return nil, err
	}
	return conn, nil
}

// grpcOptions returns the settings as options for each side.
func (l *loopback) grpcOptions() (server []grpc.ServerOption, dial []grpc.DialOption) {
	if l.serverTLS != nil {
		server, dial = l.wiring(credentials.NewTLS(l.serverTLS), credentials.NewTLS(l.clientTLS))
	} else {
		server, dial = l.wiring(insecure.NewCredentials(), insecure.NewCredentials())
	}
	both := func(s grpc.ServerOption, d grpc.DialOption) { server, dial = append(server, s), append(dial, d) }
	t := l.settings
	dial = append(dial, grpc.WithContextDialer(l.dial))
	both(grpc.MaxRecvMsgSize(math.MaxInt32), grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(math.MaxInt32)))
	if t.ReadBuffer > 0 {
		both(grpc.ReadBufferSize(t.ReadBuffer), grpc.WithReadBufferSize(t.ReadBuffer))
	}
	if t.WriteBuffer > 0 {
		both(grpc.WriteBufferSize(t.WriteBuffer), grpc.WithWriteBufferSize(t.WriteBuffer))
	}
	if size := int32(t.StreamWindow); size > 0 {
		both(grpc.StaticStreamWindowSize(size), grpc.WithStaticStreamWindowSize(size))
	}
	if size := int32(t.ConnWindow); size > 0 {
		both(grpc.StaticConnWindowSize(size), grpc.WithStaticConnWindowSize(size))
	}
	if t.PrivateWriteBuffer {
		both(grpc.SharedWriteBuffer(false), grpc.WithSharedWriteBuffer(false)) //nolint:staticcheck // deprecated, but the only way to measure it
	}
	return server, dial
}

// A grpcPair is a running server and connections to it.
type grpcPair struct {
	server *grpc.Server
	conns  []*grpc.ClientConn

	target      string
	dialOptions []grpc.DialOption
}

// startGRPC serves what register adds, and dials it. The caller stops the pair.
func (l *loopback) startGRPC(st stack, connections int, register func(*grpc.Server)) (*grpcPair, error) {
	serverOptions, dialOptions := l.grpcOptions()
	pair := &grpcPair{
		server: grpc.NewServer(append(serverOptions, st.serverOptions...)...),
		target: "passthrough:///" + l.Addr().String(), dialOptions: append(dialOptions, st.dialOptions...),
	}
	register(pair.server)
	go pair.server.Serve(l) //nolint:errcheck // a failure shows in the calls

	for range connections {
		if err := pair.connect(); err != nil {
			pair.stop()
			return nil, err
		}
	}
	return pair, nil
}

// connect adds a connection to p.conns.
func (p *grpcPair) connect(extra ...grpc.DialOption) error {
	conn, err := grpc.NewClient(p.target, append(extra, p.dialOptions...)...)
	if err == nil {
		p.conns = append(p.conns, conn)
	}
	return err
}

func (p *grpcPair) stop() {
	for _, conn := range p.conns {
		conn.Close()
	}
	p.server.Stop()
}
