package trial

import (
	"bufio"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"slices"
	"sync/atomic"
)

// Small messages share a system call, as they do under gRPC. Large ones bypass
// the read buffer, and are written from where they were produced.
const tcpBatchBytes = 16 << 10

// A tcpEcho moves the same bytes with no gRPC. Nothing multiplexes calls, so
// each worker has its own connection, and unary is the same as ping-pong.
type tcpEcho struct {
	network *loopback
	app     application
	failure atomic.Pointer[error] // the server's first, which its client sees only as a closed connection
}

func startTCPEcho(network *loopback, app application) *tcpEcho {
	e := &tcpEcho{network: network, app: app}
	go func() {
		for {
			conn, err := network.Accept()
			if err != nil {
				return
			}
			go e.serve(conn)
		}
	}()
	return e
}

func (e *tcpEcho) serve(conn net.Conn) {
	if config := e.network.serverTLS; config != nil {
		conn = tls.Server(conn, config)
	}
	end := e.newStreamEnd(conn, e.app.responses, e.app.requests)
	end.moreToSend = func() bool { return end.reader.Buffered() > 0 }
	defer end.close()
	err := echo(end)
	e.failure.CompareAndSwap(nil, &err)
}

func (e *tcpEcho) stop() { e.network.Close() }

func (e *tcpEcho) newCaller(ctx context.Context, worker int) (caller, error) {
	end, err := e.openStream(ctx, worker, PingPong)
	return func(s stamp) (stamp, error) { return exchange(end, s) }, err
}

func (e *tcpEcho) openStream(ctx context.Context, _ int, workload Workload) (streamEnd, error) {
	socket, err := e.network.dial(ctx, e.network.Addr().String())
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, func() { socket.Close() })
	conn := socket
	if config := e.network.clientTLS; config != nil {
		conn = tls.Client(socket, config)
	}
	end := e.newStreamEnd(conn, e.app.requests, e.app.responses)
	end.moreToSend = func() bool { return workload == Stream }
	return end, nil
}

// A tcpStreamEnd frames a message as its stamp and then its payload, whose
// length follows from the stamp.
type tcpStreamEnd struct {
	echo               *tcpEcho
	conn               net.Conn
	outgoing, incoming *catalog

	unsent     []byte      // the sending goroutine's
	moreToSend func() bool // whether a small message can wait for the next

	reader   *bufio.Reader // the receiving goroutine's, as is received
	received []byte
}

func (e *tcpEcho) newStreamEnd(conn net.Conn, outgoing, incoming *catalog) *tcpStreamEnd {
	return &tcpStreamEnd{echo: e, conn: conn, outgoing: outgoing, incoming: incoming, reader: bufio.NewReaderSize(conn, tcpBatchBytes)}
}

func (e *tcpStreamEnd) send(s stamp) error {
	d, start := e.outgoing.draft(s), len(e.unsent)
	e.unsent = slices.Grow(e.unsent, stampBytes+d.size())[:start+stampBytes+d.size()]
	s.encode(e.unsent[start:])
	d.writeTo(e.unsent[start+stampBytes:])
	if len(e.unsent) < tcpBatchBytes && e.moreToSend() {
		return nil
	}
	_, err := e.conn.Write(e.unsent)
	e.unsent = e.unsent[:0]
	return e.explain(err)
}

func (e *tcpStreamEnd) receive() (stamp, error) {
	if err := e.read(stampBytes); err != nil {
		return stamp{}, err
	}
	s := decodeStamp(e.received)
	if err := e.read(len(e.incoming.content(s))); err != nil {
		return stamp{}, err
	}
	return s, e.incoming.check(s, e.received)
}

func (e *tcpStreamEnd) read(n int) error {
	e.received = resize(e.received, n)
	_, err := io.ReadFull(e.reader, e.received)
	return e.explain(err)
}

// explain adds the server's reason, if it has one, to a connection's error.
func (e *tcpStreamEnd) explain(err error) error {
	if cause := e.echo.failure.Load(); err != nil && cause != nil {
		return errors.Join(err, *cause)
	}
	return err
}

func (e *tcpStreamEnd) close() { e.conn.Close() }
