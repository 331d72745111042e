package services

import (
	"context"
	"slices"
	"sync"
	"testing"

	"google.golang.org/grpc"

	"github.com/rebuf/rebuf"
	"github.com/rebuf/rebuf/internal/testutil"
	"github.com/rebuf/rebuf/pool"
)

// churned has a real Recycler, and overwrites its idle memory as each message arrives.
// Bytes that were recycled while still in use then spoil a digest.
func churned(tb testing.TB, methods ...string) side { return newChurned(tb, false, methods) }

// churnedWithFirstInstalled is churned, but installs the Recycler of the first side that it
// makes. The tests make the server's first.
func churnedWithFirstInstalled() setup {
	sides := 0
	return func(tb testing.TB, methods ...string) side {
		sides++
		return newChurned(tb, sides == 1, methods)
	}
}

func newChurned(tb testing.TB, installed bool, methods []string) side {
	p, err := pool.New()
	must(tb, err)
	c := &churner{pool: p}
	r := rebuf.New(rebuf.WithPool(p), rebuf.WithScopes(methods...))
	if installed {
		r.Install()
	}
	return side{
		recycler: r,
		serverOptions: slices.Concat(
			[]grpc.ServerOption{grpc.ChainUnaryInterceptor(c.serveUnary)},
			r.ServerOptions(),
			// Only an interceptor inside rebuf's sees a message after rebuf has.
			[]grpc.ServerOption{grpc.ChainUnaryInterceptor(c.serveUnary), grpc.ChainStreamInterceptor(c.serveStream)},
		),
		dialOptions: append([]grpc.DialOption{
			grpc.WithChainUnaryInterceptor(c.callUnary),
			grpc.WithChainStreamInterceptor(c.callStream),
		}, r.DialOptions()...),
	}
}

// A churner's interceptors are placed to run after rebuf has recycled what it will.
type churner struct {
	mu   sync.Mutex // churns that overlapped would each replace what the other took, and grow the pool
	pool *pool.Pool
}

func (c *churner) churn() {
	c.mu.Lock()
	defer c.mu.Unlock()
	testutil.Churn(c.pool)
}

func (c *churner) serveUnary(ctx context.Context, req any, _ *grpc.UnaryServerInfo, h grpc.UnaryHandler) (any, error) {
	c.churn()
	defer c.churn() // the response may hold the request's payloads
	return h(ctx, req)
}

func (c *churner) serveStream(srv any, stream grpc.ServerStream, _ *grpc.StreamServerInfo, h grpc.StreamHandler) error {
	return h(srv, churnedServerStream{stream, c})
}

func (c *churner) callUnary(
	ctx context.Context, method string, req, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker,
	opts ...grpc.CallOption,
) error {
	defer c.churn()
	return invoke(ctx, method, req, reply, conn, opts...)
}

func (c *churner) callStream(
	ctx context.Context, desc *grpc.StreamDesc, conn *grpc.ClientConn, method string, open grpc.Streamer,
	opts ...grpc.CallOption,
) (grpc.ClientStream, error) {
	stream, err := open(ctx, desc, conn, method, opts...)
	if err != nil {
		return nil, err
	}
	return churnedClientStream{stream, c}, nil
}

type churnedServerStream struct {
	grpc.ServerStream
	churner *churner
}

func (s churnedServerStream) RecvMsg(msg any) error {
	defer s.churner.churn()
	return s.ServerStream.RecvMsg(msg)
}

type churnedClientStream struct {
	grpc.ClientStream
	churner *churner
}

func (s churnedClientStream) RecvMsg(msg any) error {
	defer s.churner.churn()
	return s.ClientStream.RecvMsg(msg)
}
