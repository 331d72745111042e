package trial

import (
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"

	"github.com/rebuf/rebuf"
)

// A wiring is how a contender gives gRPC its credentials, and which buffers it asks for.
type wiring func(server, client credentials.TransportCredentials) ([]grpc.ServerOption, []grpc.DialOption)

func defaultWiring(server, client credentials.TransportCredentials) ([]grpc.ServerOption, []grpc.DialOption) {
	return []grpc.ServerOption{grpc.Creds(server)}, []grpc.DialOption{grpc.WithTransportCredentials(client)}
}

// tunedWiring has the buffers with which stock gRPC is quickest. TLS has a read buffer of its
// own, so there gRPC's would only add a copy.
func tunedWiring(server, client credentials.TransportCredentials) ([]grpc.ServerOption, []grpc.DialOption) {
	read, write := 256<<10, 256<<10
	if server.Info().SecurityProtocol == "tls" {
		read = 0
	}
	serverOptions, dialOptions := defaultWiring(server, client)
	return append(serverOptions, grpc.ReadBufferSize(read), grpc.WriteBufferSize(write)),
		append(dialOptions, grpc.WithReadBufferSize(read), grpc.WithWriteBufferSize(write))
}

func rebufWiring(server, client credentials.TransportCredentials) ([]grpc.ServerOption, []grpc.DialOption) {
	return rebuf.ServerCredentials(server), rebuf.DialCredentials(client)
}
