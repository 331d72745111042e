package rebuf_test

import (
	"context"
	"fmt"
	"log"
	"net"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/health"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/peer"

	"github.com/rebuf/rebuf"
	"github.com/rebuf/rebuf/internal/testutil"
)

func ExampleServerCredentials() {
	identity := testutil.NewIdentity("example") // in place of your certificates
	serverTLS, clientTLS := identity.Presenting(), identity.Trusting()

	server := grpc.NewServer(rebuf.ServerCredentials(credentials.NewTLS(serverTLS))...)
	defer server.Stop()
	healthpb.RegisterHealthServer(server, health.NewServer())
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		log.Panic(err)
	}
	go server.Serve(listener) //nolint:errcheck // a failure shows in the call

	conn, err := grpc.NewClient(listener.Addr().String(), rebuf.DialCredentials(credentials.NewTLS(clientTLS))...)
	if err != nil {
		log.Panic(err)
	}
	defer conn.Close()
	var remote peer.Peer
	reply, err := healthpb.NewHealthClient(conn).Check(context.Background(), &healthpb.HealthCheckRequest{}, grpc.Peer(&remote))
	if err != nil {
		log.Panic(err)
	}
	fmt.Println(reply.GetStatus(), "over", remote.AuthInfo.AuthType())
	// Output: SERVING over tls
}
