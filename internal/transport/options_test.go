package transport

import (
	"bufio"
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/status"

	"github.com/rebuf/rebuf/internal/testpb"
	"github.com/rebuf/rebuf/internal/testutil"
)

func wantIn(t *testing.T, got string, want ...string) {
	t.Helper()
	for _, part := range want {
		if !strings.Contains(got, part) {
			t.Errorf("no %q in: %s", part, got)
		}
	}
}

// A peekedConn has read ahead of its user, as a listener does that tells protocols apart.
type peekedConn struct {
	*net.TCPConn
	ahead *bufio.Reader
}

func (c peekedConn) Read(p []byte) (int, error) { return c.ahead.Read(p) }

func peek(conn net.Conn) net.Conn {
	ahead := bufio.NewReader(conn)
	_, _ = ahead.Peek(1) // an error comes again in Read
	return peekedConn{conn.(*net.TCPConn), ahead}
}

func TestCallsAndPeersAreAsUnderStock(t *testing.T) {
	networks := map[string]site{"TCP": {}, "Unix socket": {unix: true}, "wrapping listener": {accepted: peek}}
	for securityName, security := range securities {
		for networkName, s := range networks {
			t.Run(securityName+" on "+networkName, func(t *testing.T) {
				seen := sameAsStock(t, func(p pairing) (seen string) {
					s.pairing, s.security = p, security
					client := s.start(t).connect(t)
					for _, size := range []int{0, 100, maxPlaintext, 33_000, 1 << 20} {
						seen += echo(t, client, size) + "\n"
					}
					return seen
				})
				if strings.Count(seen, "the server sees") != 5 {
					t.Errorf("a call failed: %s", seen)
				}
				if security == mutualTLS {
					wantIn(t, seen, "ALPN=h2", "SNI=localhost", "verified=client", "verified=server")
				}
			})
		}
	}
}

func TestFailedHandshakesAreAsUnderStock(t *testing.T) {
	for want, security := range map[string]security{
		"unknown authority": tlsWith(func(_, client *tls.Config) { client.RootCAs = clientIdentity.Trusting().RootCAs }),
		"not elsewhere":     tlsWith(func(_, client *tls.Config) { client.ServerName = "elsewhere" }),
		// Before TLS 1.3, a client learns within its handshake that it lacks a certificate.
		"remote error": tlsWith(func(server, _ *tls.Config) {
			server.MaxVersion = tls.VersionTLS12
			requireClientCertificate(server)
		}),
		"protocol version": tlsWith(func(server, client *tls.Config) {
			server.MaxVersion, client.MinVersion = tls.VersionTLS12, tls.VersionTLS13
		}),
	} {
		wantIn(t, sameAsStock(t, func(p pairing) string {
			return echo(t, site{pairing: p, security: security}.start(t).connect(t), 1)
		}), "Unavailable", want)
	}
}

// gRPC compares a handshake's error with io.EOF, to tell a port's prober from a failure.
func TestServerRefusesWhatStockDoes(t *testing.T) {
	for want, client := range map[string]func(net.Conn){
		"missing selected ALPN": func(conn net.Conn) { _, _ = io.Copy(io.Discard, tls.Client(conn, serverIdentity.Trusting())) },
		"does not look like":    func(conn net.Conn) { _, _ = io.WriteString(conn, "PRI * HTTP/2.0\r\n") },
		"is io.EOF: true":       func(conn net.Conn) { conn.Close() },
	} {
		refusal := func(c credentials.TransportCredentials) string {
			near, far := socketPair(t)
			var running sync.WaitGroup
			defer running.Wait()
			running.Go(func() { client(far) })
			conn, _, err := c.ServerHandshake(near)
			return fmt.Sprint(conn, withoutPorts(err), " is io.EOF: ", err == io.EOF) //nolint:errorlint // as gRPC compares
		}
		got, underStock := refusal(joiningTLS{tls13.server}), refusal(tls13.server)
		if got != underStock {
			t.Errorf("got %s, want %s", got, underStock)
		}
		wantIn(t, got, want)
	}
}

type secretToken struct{}

func (secretToken) RequireTransportSecurity() bool { return true }

func (secretToken) GetRequestMetadata(ctx context.Context, uri ...string) (map[string]string, error) {
	request, _ := credentials.RequestInfoFromContext(ctx)
	return map[string]string{"token": fmt.Sprint("secret for ", uri, " over ", request.AuthInfo.AuthType())}, nil
}

func TestPerCallCredentialsNeedTheSameSecurity(t *testing.T) {
	for name, security := range securities {
		for _, unix := range []bool{false, true} {
			seen := sameAsStock(t, func(p pairing) string {
				s := site{pairing: p, security: security, unix: unix}.start(t)
				ofCall := echo(t, s.connect(t), 1, grpc.PerRPCCredentials(secretToken{}))
				s.dialOptions = []grpc.DialOption{grpc.WithPerRPCCredentials(secretToken{})}
				conn, err := s.newClient()
				if err != nil {
					return ofCall + err.Error()
				}
				defer conn.Close()
				return ofCall + echo(t, testpb.NewBlobsClient(conn), 1)
			})
			want := 2
			if name == "insecure" || name == "local" && !unix {
				want = 0
			}
			if strings.Count(seen, "secret for") != want {
				t.Errorf("%s, Unix socket %t: want the token %d times in: %s", name, unix, want, seen)
			}
		}
	}
}

func TestCertificateDecidesACallsAuthority(t *testing.T) {
	wantIn(t, sameAsStock(t, func(p pairing) string {
		client := site{pairing: p, security: tls13}.start(t).connect(t)
		return echo(t, client, 1, grpc.CallAuthority("127.0.0.1")) + echo(t, client, 1, grpc.CallAuthority("elsewhere"))
	}), "[127.0.0.1]", "failed to validate authority")
}

func TestNilCredentials(t *testing.T) {
	wantIn(t, sameAsStock(t, func(p pairing) string {
		s := site{pairing: p, security: security{client: securities["insecure"].client}}.start(t)
		seen := echo(t, s.connect(t), 33_000)
		s.security.client = nil
		_, err := s.newClient()
		return seen + withoutPorts(err)
	}), "the server sees", "no transport security set")
}

// inspecting is credentials that note the type of the connection that they get.
type inspecting struct {
	credentials.TransportCredentials
	types chan<- string
}

func (c inspecting) ServerHandshake(raw net.Conn) (net.Conn, credentials.AuthInfo, error) {
	c.types <- fmt.Sprintf("%T", raw)
	return c.TransportCredentials.ServerHandshake(raw)
}

func (c inspecting) ClientHandshake(ctx context.Context, authority string, raw net.Conn) (net.Conn, credentials.AuthInfo, error) {
	c.types <- fmt.Sprintf("%T", raw)
	return c.TransportCredentials.ClientHandshake(ctx, authority, raw)
}

func TestOtherCredentialsGetTheConnectionItself(t *testing.T) {
	for _, inner := range []security{tls13, securities["insecure"]} {
		for want, s := range map[string]site{
			"[*net.TCPConn *net.TCPConn]":         {},
			"[*net.UnixConn *net.UnixConn]":       {unix: true},
			"[*net.TCPConn transport.peekedConn]": {accepted: peek},
		} {
			types := make(chan string, 2)
			s.pairing, s.security = bothEnds, security{inspecting{inner.server, types}, inspecting{inner.client, types}}
			wantIn(t, echo(t, s.start(t).connect(t), 33_000), "the server sees")
			wantIn(t, fmt.Sprint(slices.Sorted(slices.Values([]string{<-types, <-types}))), want)
		}
	}
}

func TestHelloLeadsToTheListenersConnection(t *testing.T) {
	types := make(chan string, 1)
	security := tlsWith(func(server, _ *tls.Config) {
		server.GetConfigForClient = func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
			types <- fmt.Sprintf("%T", hello.Conn.(interface{ NetConn() net.Conn }).NetConn())
			return nil, nil
		}
	})
	wantIn(t, echo(t, site{pairing: bothEnds, security: security, accepted: peek}.start(t).connect(t), 1), "the server sees")
	wantIn(t, <-types, "peekedConn")
}

//nolint:staticcheck // the server's name is the only state that credentials have
func TestCloneIsIndependentAndStillJoins(t *testing.T) {
	original := joiningTLS{credentials.NewTLS(serverIdentity.Trusting())}
	clone := original.Clone()
	must(t, original.OverrideServerName("elsewhere"))
	if clone.Info().ServerName != "localhost" || original.Info().ServerName != "elsewhere" {
		t.Errorf("the clone has %+v, and the original %+v", clone.Info(), original.Info())
	}
	c := secure(t, security{tls13.server, clone})
	_, err := c.client.Write(make([]byte, 20_000))
	if writes := c.tap.writes.Load(); writes != 1 || err != nil {
		t.Errorf("the clone made %d writes, %v; want 1", writes, err)
	}
}

func TestLargeMessagesTakeLargeWrites(t *testing.T) {
	for name, security := range securities {
		taps := make(chan *tap, 2)
		watch := func(conn net.Conn) net.Conn {
			c := &tap{Conn: conn}
			taps <- c
			return c
		}
		s := site{pairing: bothEnds, security: security, accepted: watch, dialed: watch}
		client := s.withWideWindows().start(t).connect(t)
		echo(t, client, 1) // exchanges the windows
		echo(t, client, 2<<20)
		for range 2 {
			if longest := (<-taps).longest.Load(); longest < writeBufferSize || longest > joinedSize {
				t.Errorf("%s: the longest write had %d bytes, want about %d", name, longest, writeBufferSize)
			}
		}
	}
}

// withWideWindows leaves it to the socket to hold a sender back.
func (s site) withWideWindows() site {
	const window = 64 << 20
	s.serverOptions = append(s.serverOptions, grpc.StaticStreamWindowSize(window), grpc.StaticConnWindowSize(window))
	s.dialOptions = append(s.dialOptions, grpc.WithStaticStreamWindowSize(window), grpc.WithStaticConnWindowSize(window))
	return s
}

// A sleeper is a connection that stops reading once it has had 1 MiB, until it is closed.
type sleeper struct {
	net.Conn
	read   int
	asleep atomic.Bool
	wake   context.Context
	close  context.CancelFunc
}

func (c *sleeper) Read(p []byte) (int, error) {
	if c.read > 1<<20 {
		c.asleep.Store(true)
		<-c.wake.Done()
	}
	n, err := c.Conn.Read(p)
	c.read += n
	return n, err
}

func (c *sleeper) Close() error {
	defer c.close()
	return c.Conn.Close()
}

// stall starts an endless download, and returns once its client has stopped reading the socket.
func stall(ctx context.Context, t *testing.T, s site) (*site, *sleeper, testpb.Blobs_DownloadClient) {
	client := new(sleeper)
	client.wake, client.close = context.WithCancel(t.Context())
	s.security = tls13
	s.dialed = func(conn net.Conn) net.Conn {
		client.Conn = conn
		return client
	}
	started := s.withWideWindows().start(t)
	stream, err := started.connect(t).Download(ctx, new(testpb.Blob))
	must(t, err)
	testutil.Eventually(t, "the client has stopped reading", client.asleep.Load)
	return started, client, stream
}

func lastError(stream testpb.Blobs_DownloadClient) (err error) {
	for err == nil {
		_, err = stream.Recv()
	}
	return err
}

// gRPC's code for a lost connection depends on whether its reader or its writer notices first.
func wantLost(t *testing.T, err error) {
	t.Helper()
	if code := status.Code(err); code != codes.Unavailable && code != codes.Canceled {
		t.Errorf("got %v, want the error of a lost connection", err)
	}
}

func TestDeadPeerFailsTheSender(t *testing.T) {
	for _, p := range []pairing{stock, bothEnds} {
		s, client, stream := stall(t.Context(), t, site{pairing: p})
		client.Close() // with unread data, so the server gets a reset
		wantLost(t, <-s.flooded)
		wantLost(t, lastError(stream))
	}
}

func TestKeepaliveDropsAStalledPeer(t *testing.T) {
	for _, p := range []pairing{stock, bothEnds} {
		t.Run(fmt.Sprintf("%+v", p), func(t *testing.T) {
			t.Parallel()
			pings := grpc.KeepaliveParams(keepalive.ServerParameters{Time: time.Second, Timeout: 3 * time.Second})
			// On a Unix socket, TCP_USER_TIMEOUT cannot do the pings' work.
			s, _, _ := stall(t.Context(), t, site{pairing: p, unix: true, serverOptions: []grpc.ServerOption{pings}})
			wantLost(t, <-s.flooded)
		})
	}
}

func TestCallEndsWhileItsPeerIsStalled(t *testing.T) {
	for _, p := range []pairing{stock, bothEnds} {
		ctx, cancel := context.WithCancel(t.Context())
		_, _, stream := stall(ctx, t, site{pairing: p})
		cancel()
		if err := lastError(stream); status.Code(err) != codes.Canceled {
			t.Errorf("%+v: got %v, want Canceled", p, err)
		}
	}
}

func TestHandshakesKeepTheirDeadlines(t *testing.T) {
	impatient := []grpc.ServerOption{grpc.ConnectionTimeout(10 * time.Millisecond)}
	s := site{pairing: bothEnds, security: tls13, serverOptions: impatient}.start(t)
	silent, err := net.Dial("tcp", s.address.String())
	must(t, err)
	defer silent.Close()
	_, err = io.ReadAll(silent) // until the server hangs up
	must(t, err)

	for _, c := range []credentials.TransportCredentials{tls13.client, joiningTLS{tls13.client}} {
		near, far := socketPair(t)
		ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
		defer cancel()
		_, _, err := c.ClientHandshake(ctx, "localhost", near)
		wantIn(t, fmt.Sprint(err), "context deadline exceeded")
		_, _ = io.ReadAll(far) // until the client hangs up
	}
}

func TestIdleConnectionWeighsNoMoreThanStocks(t *testing.T) {
	testutil.SkipAllocationTest(t)
	testutil.Alone(t, func(t *testing.T) {
		const connections = 20
		// A write buffer that goes back to its sync.Pool during one reading is gone by a later one.
		settledHeap := func() int { return min(testutil.LiveHeap(), testutil.LiveHeap(), testutil.LiveHeap()) }
		weigh := func(s site) int {
			started := s.start(t)
			echo(t, started.connect(t), 1<<20)
			before := settledHeap()
			for range connections {
				client := started.connect(t)
				echo(t, client, 1<<20)
				echo(t, client, 1) // so that each end has finished with the large message
			}
			return (settledHeap() - before) / connections
		}
		for name, test := range map[string]struct {
			site
			saving int
		}{
			"TLS":      {site{security: tls13}, 16 << 10}, // a quarter of gRPC's two read buffers
			"insecure": {site{security: securities["insecure"], accepted: peek}, -64 << 10},
		} {
			underStock := weigh(test.site)
			test.pairing = bothEnds
			if got := weigh(test.site); got > underStock-test.saving {
				t.Errorf("%s: an idle connection holds %d bytes, and stock's %d", name, got, underStock)
			}
		}
	})
}
