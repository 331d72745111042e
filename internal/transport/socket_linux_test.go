package transport

import (
	"context"
	"fmt"
	"net"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"google.golang.org/grpc"
	channelzpb "google.golang.org/grpc/channelz/grpc_channelz_v1"
	channelz "google.golang.org/grpc/channelz/service"
	"google.golang.org/grpc/keepalive"
)

func TestKeepaliveSetsTCPUserTimeout(t *testing.T) {
	const tcpUserTimeout = 18
	for name, security := range securities {
		seen := sameAsStock(t, func(p pairing) (seen string) {
			accepted, dialed := make(chan net.Conn, 1), make(chan net.Conn, 1)
			s := site{
				pairing: p, security: security,
				accepted:      func(conn net.Conn) net.Conn { accepted <- conn; return conn },
				dialed:        func(conn net.Conn) net.Conn { dialed <- conn; return conn },
				serverOptions: []grpc.ServerOption{grpc.KeepaliveParams(keepalive.ServerParameters{Time: time.Hour, Timeout: 41 * time.Second})},
				dialOptions:   []grpc.DialOption{grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: time.Hour, Timeout: 43 * time.Second})},
			}
			echo(t, s.start(t).connect(t), 1)
			for _, conn := range []net.Conn{<-accepted, <-dialed} {
				socket, err := conn.(*net.TCPConn).SyscallConn()
				must(t, err)
				must(t, socket.Control(func(fd uintptr) {
					seen += fmt.Sprintln(syscall.GetsockoptInt(int(fd), syscall.IPPROTO_TCP, tcpUserTimeout))
				}))
			}
			return seen
		})
		if seen != "41000 <nil>\n43000 <nil>\n" {
			t.Errorf("%s: the timeouts are %q", name, seen)
		}
	}
}

// A channelzService is gRPC's, called without a network.
type channelzService struct{ channelzpb.ChannelzServer }

func (s *channelzService) RegisterService(_ *grpc.ServiceDesc, service any) {
	s.ChannelzServer = service.(channelzpb.ChannelzServer)
}

// sockets returns both ends of the connections to the newest server. Channelz numbers all that it
// knows in one sequence, so they closely follow that server.
func (s *channelzService) sockets(ctx context.Context, t *testing.T) (sockets []*channelzpb.Socket) {
	servers, err := s.GetServers(ctx, &channelzpb.GetServersRequest{MaxResults: 1000})
	must(t, err)
	first := servers.GetServer()[len(servers.GetServer())-1].GetRef().GetServerId()
	for id := first; id < first+20; id++ {
		reply, _ := s.GetSocket(ctx, &channelzpb.GetSocketRequest{SocketId: id}) // most numbers are not a socket's
		if reply.GetSocket().GetRemote() != nil {
			sockets = append(sockets, reply.GetSocket())
		}
	}
	return sockets
}

func TestChannelzSeesTheSocketAndItsSecurity(t *testing.T) {
	var service channelzService
	channelz.RegisterChannelzServiceToServer(&service)
	seen := sameAsStock(t, func(p pairing) string {
		echo(t, site{pairing: p, security: mutualTLS}.start(t).connect(t), 33_000)
		var ends []string
		for _, socket := range service.sockets(t.Context(), t) {
			security := socket.GetSecurity().GetTls()
			end := fmt.Sprintf("%s %x", security.GetStandardName(), security.GetRemoteCertificate())
			for _, option := range socket.GetData().GetOption() {
				end += " " + option.GetName()
			}
			ends = append(ends, end)
		}
		slices.Sort(ends)
		return strings.Join(ends, "\n")
	})
	if strings.Count(seen, "SO_LINGER") != 2 || strings.Count(seen, "TLS_") != 2 {
		t.Errorf("want two sockets with their options and cipher suite in: %s", seen)
	}
}
