package rebuf

import (
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"

	"github.com/rebuf/rebuf/internal/transport"
)

// ServerCredentials takes the place of grpc.Creds. The security is c's own, and large messages
// take fewer system calls. It needs no Recycler, and the peer may be any gRPC.
//
// The gain is for gRPC's TLS credentials, from credentials.NewTLS and the functions like it, and
// for its insecure and local ones. Any others get their connections untouched.
//
// The options also size gRPC's read and write buffers, and a later option that sets a size wins.
// So under TLS, leave out [WithBulkTransport]. In the callbacks of a tls.Config, ClientHelloInfo.Conn
// is a wrapper, whose method NetConn() net.Conn returns the listener's connection.
func ServerCredentials(c credentials.TransportCredentials) []grpc.ServerOption {
	return transport.ServerOptions(c)
}

// DialCredentials is [ServerCredentials] for a client, in place of grpc.WithTransportCredentials.
func DialCredentials(c credentials.TransportCredentials) []grpc.DialOption {
	return transport.DialOptions(c)
}
