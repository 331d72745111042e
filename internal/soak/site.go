package main

import (
	"context"
	"errors"
	"net"
	"slices"
	"sync"
	"sync/atomic"

	"google.golang.org/grpc"

	"github.com/rebuf/rebuf"
	"github.com/rebuf/rebuf/internal/testpb"
)

// A site is a Recycler, with a server and a client connection that use it.
type site struct {
	*soak
	recycler *rebuf.Recycler
	scoped   []string
	backend  *backend
	// runaways are the handlers that layers run on goroutines of their own.
	runaways sync.WaitGroup

	faultMu sync.Mutex // held throughout a fault; guards the three below
	server  *grpc.Server
	address string
	secured bool // whether the server has TLS

	linkMu sync.Mutex // guards link, and additions to its users
	link   *link
}

// A link is a client with a single TCP connection. A fault replaces the link
// before it strikes, so calls on the old one may fail and all others may not.
type link struct {
	conn    *grpc.ClientConn
	socket  *net.TCPConn
	users   sync.WaitGroup
	severed atomic.Bool
}

func (s *site) open() (err error) {
	s.backend, err = openBackend(s.recycler)
	if err != nil {
		return err
	}
	if err := s.serve(); err != nil {
		s.backend.close()
		return err
	}
	if _, err := s.relink(); err != nil {
		s.server.Stop()
		s.backend.close()
		return err
	}
	return nil
}

// close follows the last call, and leaves nothing of gRPC's reachable.
func (s *site) close() {
	s.link.close()
	s.server.Stop()
	s.runaways.Wait()
	s.backend.close()
	s.link, s.server, s.backend = nil, nil, nil
}

// serve starts a server on a new port, and leaves the old one to the caller.
func (s *site) serve() error {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	opts := stack(s, s.recycler.ServerOptions(), layer.serverOptions)
	security, secured := s.nextServerSecurity()
	server := grpc.NewServer(slices.Concat(opts, security, []grpc.ServerOption{grpc.WaitForHandlers(true)})...)
	testpb.RegisterBlobsServer(server, s.handlers(&service{site: s}))
	go server.Serve(listener) //nolint:errcheck // a failure shows in the calls
	s.server, s.address, s.secured = server, listener.Addr().String(), secured
	return nil
}

// relink gives later calls a new link. The caller closes the old one, if any.
func (s *site) relink() (old *link, err error) {
	socket, err := net.Dial("tcp", s.address)
	if err != nil {
		return nil, err
	}
	var used atomic.Bool
	dialOnce := func(context.Context, string) (net.Conn, error) {
		if used.Swap(true) {
			return nil, errors.New("the link's connection has ended")
		}
		return socket, nil
	}
	opts := append(stack(s, s.recycler.DialOptions(), layer.dialOptions), s.nextClientSecurity(s.secured)...)
	conn, err := grpc.NewClient("passthrough:///"+s.address, append(opts, grpc.WithContextDialer(dialOnce))...)
	if err != nil {
		socket.Close()
		return nil, err
	}
	conn.Connect() // a server cannot stop while it waits for a handshake

	s.linkMu.Lock()
	defer s.linkMu.Unlock()
	old, s.link = s.link, &link{conn: conn, socket: socket.(*net.TCPConn)}
	if old != nil {
		old.severed.Store(true)
	}
	return old, nil
}

// acquireLink returns the current link. The caller calls its users.Done.
func (s *site) acquireLink() *link {
	s.linkMu.Lock()
	defer s.linkMu.Unlock()
	s.link.users.Add(1)
	return s.link
}

func (l *link) close() {
	l.users.Wait()
	l.conn.Close()
	l.socket.Close() // in case gRPC never took it
}

// killConnection closes the socket under gRPC, with a reset or in order.
func (s *site) killConnection(reset bool) error {
	s.faultMu.Lock()
	defer s.faultMu.Unlock()
	old, err := s.relink()
	if err != nil {
		return err
	}
	defer old.close()
	if reset {
		err = old.socket.SetLinger(0)
	}
	return errors.Join(err, old.socket.Close())
}

func (s *site) restart(stop func(*grpc.Server)) error {
	s.faultMu.Lock()
	defer s.faultMu.Unlock()
	server := s.server
	if err := s.serve(); err != nil {
		return err
	}
	old, err := s.relink()
	stop(server)
	if err == nil {
		old.close()
	}
	return err
}
