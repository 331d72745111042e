// Package transport gives gRPC its credentials, together with the buffers that suit them.
//
// crypto/tls makes a system call for each record of 16 KiB, so a larger write buffer gains nothing
// by itself. A joiner under TLS turns those calls into one. It goes in through the credentials, and
// not the listener or the dialer, because gRPC sets TCP_USER_TIMEOUT only on a bare *net.TCPConn.
package transport

import (
	"reflect"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
)

// writeBufferSize is where larger writes to a socket stop paying.
const writeBufferSize = 256 << 10

// ServerOptions returns the options that give a server c.
func ServerOptions(c credentials.TransportCredentials) []grpc.ServerOption {
	largeWrites := []grpc.ServerOption{
		grpc.WriteBufferSize(writeBufferSize),
		grpc.SharedWriteBuffer(true), //nolint:staticcheck // without it, older versions keep a buffer for each idle connection
	}
	switch {
	case isStandardTLS(c):
		// TLS holds the record that it has decrypted, so gRPC's read buffer would only add a copy.
		return append(largeWrites, grpc.ReadBufferSize(0), grpc.Creds(joiningTLS{c}))
	case isPlaintext(c):
		return append(largeWrites, grpc.Creds(c))
	}
	return []grpc.ServerOption{grpc.Creds(c)}
}

// DialOptions is ServerOptions for a client.
func DialOptions(c credentials.TransportCredentials) []grpc.DialOption {
	largeWrites := []grpc.DialOption{
		grpc.WithWriteBufferSize(writeBufferSize),
		grpc.WithSharedWriteBuffer(true), //nolint:staticcheck // as for a server
	}
	switch {
	case isStandardTLS(c):
		return append(largeWrites, grpc.WithReadBufferSize(0), grpc.WithTransportCredentials(joiningTLS{c}))
	case isPlaintext(c):
		return append(largeWrites, grpc.WithTransportCredentials(c))
	}
	return []grpc.DialOption{grpc.WithTransportCredentials(c)}
}

// isStandardTLS reports whether c comes from credentials.NewTLS, which takes any net.Conn alike.
//
// Other credentials must get the very connection that gRPC has. Some assert its type, to read a
// Unix peer's user or to set a socket option. Those of xDS look for a method on it, and without
// that they use their fallback, which is often insecure.
func isStandardTLS(c credentials.TransportCredentials) bool {
	return reflect.TypeOf(c) == reflect.TypeOf(credentials.NewTLS(nil))
}

// isPlaintext reports whether gRPC will write straight to the network. Its read buffer then stays
// as it is, since gRPC keeps one for each idle connection that a listener has wrapped.
func isPlaintext(c credentials.TransportCredentials) bool {
	if c == nil {
		return true
	}
	protocol := c.Info().SecurityProtocol
	return protocol == "insecure" || protocol == "local"
}
