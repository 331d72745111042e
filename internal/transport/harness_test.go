package transport

import (
	"bytes"
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"sync"
	"sync/atomic"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/credentials/local"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"

	"github.com/rebuf/rebuf/internal/testpb"
	"github.com/rebuf/rebuf/internal/testutil"
)

var (
	serverIdentity = testutil.NewIdentity("server")
	clientIdentity = testutil.NewIdentity("client")
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A security is the credentials of both ends.
type security struct {
	server, client credentials.TransportCredentials
}

func tlsWith(change func(server, client *tls.Config)) security {
	server, client := serverIdentity.Presenting(), serverIdentity.Trusting()
	change(server, client)
	return security{credentials.NewTLS(server), credentials.NewTLS(client)}
}

func tls12(suite uint16) security {
	return tlsWith(func(server, client *tls.Config) {
		server.MaxVersion = tls.VersionTLS12
		server.CipherSuites, client.CipherSuites = []uint16{suite}, []uint16{suite}
	})
}

func requireClientCertificate(server *tls.Config) {
	server.ClientAuth, server.ClientCAs = tls.RequireAndVerifyClientCert, clientIdentity.Trusting().RootCAs
}

var (
	tls13     = tlsWith(func(_, _ *tls.Config) {})
	mutualTLS = tlsWith(func(server, client *tls.Config) {
		requireClientCertificate(server)
		client.Certificates = clientIdentity.Presenting().Certificates
	})
	securities = map[string]security{
		"TLS 1.3":    tls13,
		"TLS 1.2":    tls12(tls.TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256),
		"mutual TLS": mutualTLS,
		"insecure":   {insecure.NewCredentials(), insecure.NewCredentials()},
		"local":      {local.NewCredentials(), local.NewCredentials()},
	}
)

// A pairing says which ends get this package's options. The others are stock.
type pairing struct{ server, client bool }

var (
	stock    = pairing{}
	bothEnds = pairing{server: true, client: true}
	pairings = []pairing{bothEnds, {server: true}, {client: true}}
)

// sameAsStock fails unless observe returns for each pairing what it does for stock gRPC. It returns that.
func sameAsStock(t *testing.T, observe func(pairing) string) string {
	t.Helper()
	want := observe(stock)
	for _, p := range pairings {
		if got := observe(p); got != want {
			t.Errorf("with %+v:\n%s\nwith stock gRPC:\n%s", p, got, want)
		}
	}
	return want
}

// A site is a server and its clients.
type site struct {
	pairing
	security
	unix          bool
	accepted      func(net.Conn) net.Conn // may be nil, as may dialed
	dialed        func(net.Conn) net.Conn
	serverOptions []grpc.ServerOption
	dialOptions   []grpc.DialOption

	address net.Addr
	flooded chan error // takes the error that ends a Download
}

func (s site) start(t *testing.T) *site {
	network, address := "tcp", "127.0.0.1:0"
	if s.unix {
		dir, err := os.MkdirTemp("", "") //nolint:usetesting // t.TempDir is too long for a socket's name
		must(t, err)
		t.Cleanup(func() { os.RemoveAll(dir) })
		network, address = "unix", filepath.Join(dir, "socket")
	}
	listener, err := net.Listen(network, address)
	must(t, err)
	s.address, s.flooded = listener.Addr(), make(chan error, 1)
	if s.accepted != nil {
		listener = wrappingListener{listener, s.accepted}
	}
	opts := []grpc.ServerOption{grpc.Creds(s.security.server)}
	if s.pairing.server {
		opts = ServerOptions(s.security.server)
	}
	server := grpc.NewServer(append(opts, s.serverOptions...)...)
	testpb.RegisterBlobsServer(server, service{flooded: s.flooded})
	var serving sync.WaitGroup
	serving.Go(func() { _ = server.Serve(listener) })
	t.Cleanup(serving.Wait)
	t.Cleanup(server.Stop)
	return &s
}

func (s *site) newClient() (*grpc.ClientConn, error) {
	opts := []grpc.DialOption{grpc.WithTransportCredentials(s.security.client)}
	if s.pairing.client {
		opts = DialOptions(s.security.client)
	}
	opts = append(opts, grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, s.address.Network(), s.address.String())
		if err == nil && s.dialed != nil {
			conn = s.dialed(conn)
		}
		return conn, err
	}))
	return grpc.NewClient("passthrough:///localhost", append(opts, s.dialOptions...)...)
}

func (s *site) connect(t *testing.T) testpb.BlobsClient {
	conn, err := s.newClient()
	must(t, err)
	t.Cleanup(func() { conn.Close() })
	return testpb.NewBlobsClient(conn)
}

type wrappingListener struct {
	net.Listener
	wrap func(net.Conn) net.Conn
}

func (l wrappingListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return l.wrap(conn), nil
}

type service struct {
	testpb.UnimplementedBlobsServer
	flooded chan<- error
}

// Call echoes the data, and notes what the server knows of its peer.
func (service) Call(ctx context.Context, request *testpb.Blob) (*testpb.Blob, error) {
	client, _ := peer.FromContext(ctx)
	note := fmt.Sprint(describe(client), metadata.ValueFromIncomingContext(ctx, ":authority"), metadata.ValueFromIncomingContext(ctx, "token"))
	return &testpb.Blob{Data: request.GetData(), Note: note}, nil
}

// Download sends until it fails.
func (s service) Download(_ *testpb.Blob, stream testpb.Blobs_DownloadServer) (err error) {
	chunk := &testpb.Blob{Data: make([]byte, 1<<20)}
	for err == nil {
		err = stream.Send(chunk)
	}
	s.flooded <- err
	return err
}

// echo makes a call, and returns what each end knows of the other.
func echo(t *testing.T, client testpb.BlobsClient, size int, opts ...grpc.CallOption) string {
	t.Helper()
	var server peer.Peer
	data := testutil.Pattern(size, size)
	reply, err := client.Call(t.Context(), &testpb.Blob{Data: data}, append(opts, grpc.Peer(&server))...)
	if err != nil {
		return withoutPorts(err)
	}
	if !bytes.Equal(reply.GetData(), data) {
		t.Errorf("%d bytes came back changed", size)
	}
	return "the server sees " + reply.GetNote() + "; the client sees " + describe(&server)
}

func describe(p *peer.Peer) string {
	text := fmt.Sprintf("%T %T %T", p.Addr, p.LocalAddr, p.AuthInfo)
	if info, ok := p.AuthInfo.(interface {
		GetCommonAuthInfo() credentials.CommonAuthInfo
	}); ok {
		text += " " + info.GetCommonAuthInfo().SecurityLevel.String()
	}
	if info, ok := p.AuthInfo.(credentials.TLSInfo); ok {
		state := info.State
		text += fmt.Sprintf(" %s %s ALPN=%s SNI=%s", tls.VersionName(state.Version), tls.CipherSuiteName(state.CipherSuite), state.NegotiatedProtocol, state.ServerName)
		for _, chain := range state.VerifiedChains {
			text += " verified=" + chain[0].Subject.CommonName
		}
	}
	return text
}

var port = regexp.MustCompile(`127\.0\.0\.1:\d+`)

func withoutPorts(err error) string { return port.ReplaceAllString(fmt.Sprint(err), "ADDRESS") }

// A tap is a connection that counts its writes, and has no socket for gRPC to see.
type tap struct {
	net.Conn
	writes  atomic.Int64
	longest atomic.Int64
}

func (c *tap) Write(p []byte) (int, error) {
	c.writes.Add(1)
	c.longest.Store(max(c.longest.Load(), int64(len(p)))) // TLS makes one write at a time
	return c.Conn.Write(p)
}
