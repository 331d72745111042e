package rebuf_test

import (
	"context"
	"errors"
	"io"
	"net/http"
	"sync/atomic"

	"google.golang.org/grpc"
	"google.golang.org/grpc/stats"
	"google.golang.org/protobuf/proto"

	"github.com/rebuf/rebuf/internal/testutil"
)

// These are short ways to give a rig interceptors and to make its calls.

type (
	unaryHook  func(ctx context.Context, req any, next grpc.UnaryHandler) (any, error)
	streamHook func(stream grpc.ServerStream, next func(grpc.ServerStream) error) error
)

func (hook unaryHook) option() grpc.ServerOption {
	return grpc.ChainUnaryInterceptor(func(ctx context.Context, req any, _ *grpc.UnaryServerInfo, next grpc.UnaryHandler) (any, error) {
		return hook(ctx, req, next)
	})
}

// outside and inside add an interceptor on that side of rebuf's.
func (g *rig) outside(hook unaryHook) { g.before = append(g.before, hook.option()) }

func (g *rig) inside(hook unaryHook) { g.after = append(g.after, hook.option()) }

func (g *rig) outsideStreams(hook streamHook) {
	g.before = append(g.before, grpc.ChainStreamInterceptor(func(srv any, stream grpc.ServerStream, _ *grpc.StreamServerInfo, next grpc.StreamHandler) error {
		return hook(stream, func(stream grpc.ServerStream) error { return next(srv, stream) })
	}))
}

// refuseMessage turns the message of the given id into an error, and keeps it.
func refuseMessage(id int64, refused chan *blob) streamHook {
	return func(stream grpc.ServerStream, next func(grpc.ServerStream) error) error {
		return next(hookedStream{stream, func(m *blob) error {
			err := stream.RecvMsg(m)
			if err != nil || m.GetId() != id {
				return err
			}
			refused <- m
			return errBroken
		}})
	}
}

// serveWithContext has each call served by ServeHTTP, with the next of contexts.
func (g *rig) serveWithContext(contexts chan context.Context) {
	g.tls, g.http = true, true
	g.middleware = func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
			next.ServeHTTP(w, req.WithContext(<-contexts))
		})
	}
}

// sibling returns a rig with g's Recycler.
func (g *rig) sibling() *rig { return &rig{T: g.T, r: g.r, pool: g.pool} }

// An endCounter is a server's last stats handler, so it sees a call end after rebuf has.
type endCounter struct {
	inspector
	begun, ended atomic.Int32
}

func (c *endCounter) HandleRPC(_ context.Context, event stats.RPCStats) {
	switch event.(type) {
	case *stats.Begin:
		c.begun.Add(1)
	case *stats.End:
		c.ended.Add(1)
	}
}

func (g *rig) awaitEnded(calls int32) {
	g.Helper()
	testutil.Eventually(g, "the served calls have ended", func() bool { return g.ends.ended.Load() >= calls })
}

func (g *rig) recv(stream interface{ Recv() (*blob, error) }) *blob {
	g.Helper()
	b, err := stream.Recv()
	g.must(err)
	return b
}

// feed sends blobs of the given sizes, numbered from 0, to a Chat handler that sends none.
func (g *rig) feed(ctx context.Context, sizes ...int) {
	g.Helper()
	stream := g.chat(ctx)
	for id, size := range sizes {
		if err := stream.Send(newBlob(id, size)); !errors.Is(err, io.EOF) { // the handler may have returned
			g.must(err)
		}
	}
	g.finish(stream)
}

func (g *rig) upload(ctx context.Context, blobs ...*blob) (reply *blob) {
	g.Helper()
	stream, err := g.Upload(ctx)
	g.must(err)
	for _, b := range blobs {
		g.must(stream.Send(b))
	}
	reply, err = stream.CloseAndRecv()
	g.must(err)
	return reply
}

// download reads a stream to its end. It shows each message to visit, unless that is nil.
func (g *rig) download(ctx context.Context, visit func(*blob)) (last *blob) {
	g.Helper()
	stream, err := g.Download(ctx, new(blob))
	g.must(err)
	g.must(each(stream, func(b *blob) error {
		last = b
		if visit != nil {
			visit(b)
		}
		return nil
	}))
	return last
}

func sendBlobs(count int) func(*blob, downloadStream) error {
	return func(_ *blob, stream downloadStream) (err error) {
		for id := range count {
			err = errors.Join(err, stream.Send(newBlob(id, payloadSize)))
		}
		return err
	}
}

func mustMarshal(g *rig, m proto.Message) []byte {
	g.Helper()
	encoded, err := proto.Marshal(m)
	g.must(err)
	return encoded
}
