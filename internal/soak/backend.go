package main

import (
	"context"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/rebuf/rebuf"
	"github.com/rebuf/rebuf/internal/testpb"
)

// A backend is a second server on a site's Recycler, which no fault strikes. Handlers
// fetch payloads from it, and layers fan responses out through its streams.
type backend struct {
	testpb.UnimplementedBlobsServer
	server *grpc.Server
	conn   *grpc.ClientConn
	client testpb.BlobsClient

	lastTicket atomic.Int64
	toSend     sync.Map // ticket to outgoing
}

// An outgoing message is one for Download to send.
type outgoing struct {
	blob *testpb.Blob
	sent chan error
}

func openBackend(r *rebuf.Recycler) (*backend, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	b := &backend{server: grpc.NewServer(append(r.ServerOptions(), grpc.WaitForHandlers(true))...)}
	testpb.RegisterBlobsServer(b.server, b)
	go b.server.Serve(listener) //nolint:errcheck // a failure shows in the calls
	b.conn, err = grpc.NewClient("passthrough:///"+listener.Addr().String(), append(r.DialOptions(),
		grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithNoProxy())...)
	if err != nil {
		b.server.Stop()
		return nil, err
	}
	b.client = testpb.NewBlobsClient(b.conn)
	return b, nil
}

func (b *backend) close() {
	b.conn.Close()
	b.server.Stop()
}

func (*backend) Call(_ context.Context, request *testpb.Blob) (*testpb.Blob, error) {
	return request, nil
}

func (b *backend) Download(ticket *testpb.Blob, stream grpc.ServerStreamingServer[testpb.Blob]) error {
	found, _ := b.toSend.LoadAndDelete(ticket.GetId())
	out := found.(outgoing)
	out.sent <- stream.Send(out.blob)
	return nil
}

// fanOut sends a unary call's response on a served stream as well, and checks what arrives.
func (e *endpoint) fanOut(response *testpb.Blob) {
	b, out := e.backend, outgoing{response, make(chan error, 1)}
	ticket := b.lastTicket.Add(1)
	b.toSend.Store(ticket, out)
	ctx, cancel := context.WithTimeout(context.Background(), stallTime)
	defer cancel()
	stream, err := b.client.Download(ctx, &testpb.Blob{Id: ticket})
	var arrived *testpb.Blob
	if err == nil {
		arrived, err = stream.Recv()
	}
	if err == nil {
		err = <-out.sent
	}
	if err != nil {
		e.report(fmt.Errorf("fanning out: %w", err))
		return
	}
	e.verify("a response that was fanned out", arrived.GetData(), e.plan.responses[0].content)
}

// fetch returns content as the backend's reply, valid until release or the scope's end.
// It gets that in each of the ways that a handler might.
func (e *endpoint) fetch(m message) (data []byte, release func()) {
	ctx, done := e.ctx, func() {}
	background := m.kept
	switch {
	case background && e.side == "server":
		ctx = context.WithoutCancel(ctx)
		defer func() { e.keep(data, m.content) }() // such a call gets ordinary memory
	case e.plan.variant%2 == 0:
		limited, cancel := context.WithTimeout(ctx, time.Hour)
		defer cancel()
		var scope *rebuf.Scope
		ctx, scope = e.recycler.NewScope(limited)
		done = scope.Close
	}
	reply, err := e.backend.client.Call(ctx, &testpb.Blob{Data: m.content})
	switch {
	case err == nil:
		return reply.GetData(), done
	case e.ctx.Err() == nil && e.plan.fault == noFault && ctx.Err() == nil:
		e.report(fmt.Errorf("calling the backend: %w", err))
	}
	return m.content, done // the call is failing anyway
}
