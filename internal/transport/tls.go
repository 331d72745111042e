package transport

import (
	"context"
	"net"
	"syscall"

	"google.golang.org/grpc/credentials"
)

// joiningTLS is gRPC's TLS credentials, with a joiner between TLS and the network.
type joiningTLS struct {
	credentials.TransportCredentials
}

func (t joiningTLS) Clone() credentials.TransportCredentials {
	return joiningTLS{t.TransportCredentials.Clone()}
}

func (t joiningTLS) ServerHandshake(raw net.Conn) (net.Conn, credentials.AuthInfo, error) {
	return handshakeOverJoiner(raw, t.TransportCredentials.ServerHandshake)
}

func (t joiningTLS) ClientHandshake(ctx context.Context, authority string, raw net.Conn) (net.Conn, credentials.AuthInfo, error) {
	return handshakeOverJoiner(raw, func(conn net.Conn) (net.Conn, credentials.AuthInfo, error) {
		return t.TransportCredentials.ClientHandshake(ctx, authority, conn)
	})
}

func handshakeOverJoiner(raw net.Conn, handshake func(net.Conn) (net.Conn, credentials.AuthInfo, error)) (net.Conn, credentials.AuthInfo, error) {
	below := &joiner{Conn: raw}
	secured, info, err := handshake(below)
	if err != nil {
		return nil, nil, err
	}
	return withSocketOf(raw, &tlsConn{Conn: secured, below: below}), info, nil
}

// A tlsConn is what gRPC writes to. It tells the joiner how long each Write is.
type tlsConn struct {
	net.Conn
	below *joiner
}

func (c *tlsConn) Write(p []byte) (int, error) {
	if len(p) <= maxPlaintext {
		return c.Conn.Write(p)
	}
	c.below.begin(len(p))
	n, err := c.Conn.Write(p)
	endErr := c.below.end()
	if err == nil && endErr != nil {
		return 0, endErr
	}
	return n, err
}

// withSocketOf gives conn raw's SyscallConn method, if raw has one. Channelz reads a socket's
// options through it.
func withSocketOf(raw, conn net.Conn) net.Conn {
	type socket = syscall.Conn // an alias, since both interfaces are named Conn
	s, ok := raw.(socket)
	if !ok {
		return conn
	}
	return struct {
		net.Conn
		socket
	}{conn, s}
}
