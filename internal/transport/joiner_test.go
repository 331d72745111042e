package transport

import (
	"bytes"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"sync"
	"syscall"
	"testing"
	"time"

	"google.golang.org/grpc/credentials"

	"github.com/rebuf/rebuf/internal/testutil"
)

func socketPair(t *testing.T) (near, far net.Conn) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer listener.Close()
	near, err = net.Dial("tcp", listener.Addr().String())
	must(t, err)
	t.Cleanup(func() { near.Close() })
	far, err = listener.Accept()
	must(t, err)
	t.Cleanup(func() { far.Close() })
	return near, far
}

// A channel is a connection after its handshake, with no gRPC on it.
type channel struct {
	client, server net.Conn
	tap            *tap     // under the client, counting from the end of the handshake
	serverSocket   net.Conn // under the server
}

func secure(t *testing.T, s security) channel {
	near, far := socketPair(t)
	c := channel{tap: &tap{Conn: near}, serverSocket: far}
	var serverErr, clientErr error
	var handshake sync.WaitGroup
	handshake.Go(func() { c.server, _, serverErr = s.server.ServerHandshake(far) })
	c.client, _, clientErr = s.client.ClientHandshake(t.Context(), "localhost", c.tap)
	handshake.Wait()
	must(t, errors.Join(serverErr, clientErr))
	c.tap.writes.Store(0)
	return c
}

func (s security) joining() security { return security{s.server, joiningTLS{s.client}} }

func (c channel) joiner() *joiner { return c.client.(*tlsConn).below }

// send fails unless size bytes reach the server with no later write, and returns the system calls.
func (c channel) send(t *testing.T, size int) int64 {
	t.Helper()
	before := c.tap.writes.Load()
	want, got := testutil.Pattern(size, size), make([]byte, size)
	read := make(chan error, 1)
	go func() {
		_, err := io.ReadFull(c.server, got)
		read <- err
	}()
	n, err := c.client.Write(want)
	if n != size || err != nil || c.joiner().buf != nil {
		t.Fatalf("Write of %d bytes = %d, %v, with %d held", size, n, err, c.joiner().held)
	}
	must(t, <-read)
	if !bytes.Equal(got, want) {
		t.Errorf("%d bytes arrived changed", size)
	}
	return c.tap.writes.Load() - before
}

func TestAWriteIsOneSystemCall(t *testing.T) {
	for name, security := range map[string]security{
		"TLS 1.3":  tls13,
		"GCM":      tls12(tls.TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256),
		"ChaCha20": tls12(tls.TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256),
		"CBC":      tls12(tls.TLS_ECDHE_ECDSA_WITH_AES_128_CBC_SHA),
	} {
		t.Run(name, func(t *testing.T) {
			c := secure(t, security.joining())
			// A connection's first records are shorter, so there the count can end one record early.
			if calls := c.send(t, writeBufferSize); calls > 2 {
				t.Errorf("the first Write took %d system calls", calls)
			}
			for records := 1; records < writeBufferSize/maxPlaintext; records++ {
				for _, extra := range []int{-1, 0, 1, minOverhead, shortRecord, maxPlaintext} {
					size := records*maxPlaintext + extra
					if calls := c.send(t, size); calls != 1 {
						t.Errorf("%d bytes took %d system calls", size, calls)
					}
				}
			}
			if calls := c.send(t, 4*writeBufferSize); calls != 4 || c.tap.longest.Load() > joinedSize {
				t.Errorf("four buffers took %d system calls, of up to %d bytes", calls, c.tap.longest.Load())
			}
		})
	}
}

func TestNothingIsHeldIfTLSWritesLessThanAnnounced(t *testing.T) {
	c := secure(t, tls13.joining())
	c.joiner().begin(writeBufferSize)
	_, err := c.client.Write(make([]byte, 1000))
	must(t, err)
	if c.joiner().held == 0 {
		t.Fatal("the record was not held")
	}
	must(t, c.joiner().end())
	if c.joiner().buf != nil {
		t.Fatal("the record is still held")
	}
	_, err = io.ReadFull(c.server, make([]byte, 1000))
	must(t, err)
}

// Read and Close can write between the announcement of a Write and its first record.
func TestAlertsAreNeverHeld(t *testing.T) {
	for _, name := range []string{"TLS 1.3", "TLS 1.2"} {
		for want, alert := range map[string]func(channel){
			"EOF": func(c channel) { c.client.Close() },
			"bad record MAC": func(c channel) {
				_, err := c.serverSocket.Write(append([]byte{applicationData, 3, 3, 0, 100}, make([]byte, 100)...))
				must(t, err)
				_, _ = c.client.Read(make([]byte, 1))
			},
		} {
			c := secure(t, securities[name].joining())
			c.joiner().begin(writeBufferSize)
			alert(c)
			if writes := c.tap.writes.Load(); writes != 1 {
				t.Fatalf("%s, %s: got %d writes, want the alert's", name, want, writes)
			}
			_, err := c.server.Read(make([]byte, 1))
			wantIn(t, fmt.Sprint(err), want)
		}
	}
}

// flood writes until that fails.
func flood(conn net.Conn) (err error) {
	data := make([]byte, 100_000)
	for err == nil {
		_, err = conn.Write(data)
	}
	return err
}

func TestWriteErrorsAreAsUnderStock(t *testing.T) {
	for want, fail := range map[string]func(channel){
		"timeout":            func(c channel) { must(t, c.client.SetWriteDeadline(time.Now().Add(20*time.Millisecond))) },
		"closed":             func(c channel) { c.tap.Close() },
		"*net.OpError write": func(c channel) { c.serverSocket.Close() },
	} {
		observe := func(s security) string {
			c := secure(t, s)
			fail(c)
			err := flood(c.client)
			_ = c.client.SetWriteDeadline(time.Time{})
			writes := c.tap.writes.Load()
			if _, again := c.client.Write([]byte{1}); !errors.Is(again, err) || c.tap.writes.Load() != writes {
				t.Errorf("after %v, the next Write went ahead, and returned %v", err, again)
			}
			var cause *net.OpError
			if !errors.As(err, &cause) {
				t.Fatalf("got %v, want the network's error", err)
			}
			switch {
			case errors.Is(err, os.ErrDeadlineExceeded):
				return fmt.Sprintf("%T timeout", err)
			case errors.Is(err, net.ErrClosed):
				return fmt.Sprintf("%T closed", err)
			}
			return fmt.Sprintf("%T %T %s", err, cause, cause.Op)
		}
		got, underStock := observe(tls13.joining()), observe(tls13)
		if got != underStock {
			t.Errorf("got %s, want %s", got, underStock)
		}
		wantIn(t, got, want)
	}
}

// A Close that did not see the Write would wait five seconds to send its alert, and then fail.
func TestCloseInterruptsAStalledWrite(t *testing.T) {
	c := secure(t, tls13.joining())
	// A pipe has no buffer, so its first write is sure to stall.
	stalled, unread := net.Pipe()
	defer unread.Close()
	c.tap.Conn = stalled
	written := make(chan error, 1)
	go func() { written <- flood(c.client) }()
	testutil.Eventually(t, "the write has begun", func() bool { return c.tap.writes.Load() == 1 })
	must(t, c.client.Close())
	if err := <-written; !errors.Is(err, io.ErrClosedPipe) || c.joiner().buf != nil {
		t.Errorf("Write returned %v, with %d bytes held", err, c.joiner().held)
	}
}

func TestSocketShowsOnlyIfTheConnectionHasOne(t *testing.T) {
	if _, ok := secure(t, tls13.joining()).client.(syscall.Conn); ok {
		t.Error("a connection over a wrapper claims a socket")
	}
	var server credentials.TransportCredentials = joiningTLS{tls13.server}
	if _, ok := secure(t, security{server, tls13.client}).server.(syscall.Conn); !ok {
		t.Error("a connection over TCP hides its socket")
	}
}

func TestWriteDoesNotAllocate(t *testing.T) {
	testutil.SkipAllocationTest(t)
	c := secure(t, tls13.joining())
	c.tap.Conn = discarding{c.tap.Conn}
	data := make([]byte, 100_000)
	if n := testing.AllocsPerRun(100, func() { _, _ = c.client.Write(data) }); n != 0 {
		t.Errorf("a Write makes %v allocations", n)
	}
}

type discarding struct{ net.Conn }

func (discarding) Write(p []byte) (int, error) { return len(p), nil }
