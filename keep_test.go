package rebuf_test

import (
	"context"
	"slices"
	"testing"
	"time"

	"google.golang.org/grpc"

	"github.com/rebuf/rebuf"
)

func TestLifetimeOuterInterceptorAbandons(t *testing.T) {
	for _, early := range []bool{true, false} {
		inEachSetup(t, func(g *rig) {
			g.pauseCollector()
			kept := make(chan *blob, 10)
			cache := func(ctx context.Context, req any, _ *grpc.UnaryServerInfo, next grpc.UnaryHandler) (any, error) {
				if req.(*blob).GetId() == 0 {
					return next(ctx, req)
				}
				if early {
					rebuf.ScopeFrom(ctx).Abandon()
				} else {
					defer rebuf.ScopeFrom(ctx).Abandon()
				}
				resp, err := next(ctx, req)
				kept <- req.(*blob)
				kept <- resp.(*blob)
				return resp, err
			}
			record := func(srv any, stream grpc.ServerStream, _ *grpc.StreamServerInfo, next grpc.StreamHandler) error {
				rebuf.ScopeFrom(stream.Context()).Abandon()
				return next(srv, stream)
			}
			g.before = append(g.before, grpc.UnaryInterceptor(cache), grpc.StreamInterceptor(record))
			g.start(handlers{
				call: func(ctx context.Context, _ *blob) (*blob, error) {
					return filled(2, rebuf.ScopeFrom(ctx).Alloc(payloadSize)), nil
				},
				chat: func(stream chatStream) error {
					return each(stream, func(b *blob) error { kept <- b; return stream.Send(b) })
				},
			})
			g.call(g.Context(), newBlob(1, payloadSize))
			g.call(g.Context(), newBlob(0, payloadSize))
			g.awaitBorrowed(0)
			stream := g.chat(g.Context())
			for id := range 3 {
				g.exchange(stream, newBlob(id, payloadSize))
			}
			g.finish(stream)
			for len(kept) > 0 {
				g.check("cached", <-kept)
			}
			if got := g.stats(callMethod); got.Abandoned.Requested != 1 || got.Recycled != 1 {
				g.Errorf("stats = %+v", got)
			}
		})
	}
}

type (
	embeddingStream struct{ grpc.ServerTransportStream }
	hidingStream    struct{ hiddenStream }
	hiddenStream    interface{ grpc.ServerTransportStream }
)

// Context makes it look like gRPC's own.
func (*hidingStream) Context() context.Context { return context.Background() }

func TestOuterAbandonBehindAWrappedStream(t *testing.T) {
	if !inOwnProcess(t) { // a hidden stream marks its method for good
		return
	}
	embed := func(s grpc.ServerTransportStream) grpc.ServerTransportStream { return &embeddingStream{s} }
	hide := func(s grpc.ServerTransportStream) grpc.ServerTransportStream { return &hidingStream{s} }
	for _, c := range []struct {
		wrap        func(grpc.ServerTransportStream) grpc.ServerTransportStream
		beforeCache bool
		recycled    uint64 // of the calls that are not cached
	}{{embed, true, 1}, {embed, false, 1}, {hide, false, 0}, {hide, true, 0}} {
		g := newRig(t)
		g.pauseCollector()
		kept := make(chan *blob, 1)
		interceptors := []grpc.UnaryServerInterceptor{
			func(ctx context.Context, req any, _ *grpc.UnaryServerInfo, next grpc.UnaryHandler) (any, error) {
				if req.(*blob).GetId() == 1 {
					rebuf.ScopeFrom(ctx).Abandon()
					kept <- req.(*blob)
				}
				return next(ctx, req)
			},
			func(ctx context.Context, req any, _ *grpc.UnaryServerInfo, next grpc.UnaryHandler) (any, error) {
				return next(grpc.NewContextWithServerTransportStream(ctx, c.wrap(grpc.ServerTransportStreamFromContext(ctx))), req)
			},
		}
		if c.beforeCache {
			slices.Reverse(interceptors)
		}
		g.before = append(g.before, grpc.ChainUnaryInterceptor(interceptors...))
		g.start(handlers{call: echo})
		g.call(t.Context(), newBlob(1, payloadSize))
		g.call(t.Context(), newBlob(2, payloadSize))
		g.awaitBorrowed(0)
		if g.check("cached", <-kept); g.stats(callMethod).Recycled != c.recycled {
			t.Errorf("stats = %+v, want %d recycled", g.stats(callMethod), c.recycled)
		}
	}
}

func TestLifetimeAbandonBeforeALoop(t *testing.T) {
	g := newRig(t)
	kept := make(chan *blob, 10)
	g.start(handlers{chat: func(stream chatStream) error {
		rebuf.ScopeFrom(stream.Context()).Abandon()
		return each(stream, func(b *blob) error { kept <- b; return stream.Send(b) })
	}})
	ctx, scope := g.r.NewScope(t.Context())
	scope.Abandon()
	stream := g.chat(ctx)
	for id := range 4 {
		kept <- g.exchange(stream, newBlob(id, payloadSize))
	}
	g.finish(stream)
	scope.Close()
	for len(kept) > 0 {
		g.check("collected", <-kept)
	}
}

func TestLifetimeClientInterceptorAbandons(t *testing.T) {
	g := newRig(t).start(handlers{call: echo})
	cache := func(ctx context.Context, method string, req, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, opts ...grpc.CallOption) error {
		defer rebuf.ScopeFrom(ctx).Abandon()
		return invoke(ctx, method, req, reply, conn, opts...)
	}
	conn, err := grpc.NewClient(g.conn.Target(), append(g.r.DialOptions(), insecureCredentials, grpc.WithChainUnaryInterceptor(cache))...)
	g.must(err)
	defer conn.Close()
	ctx, scope := g.r.NewScope(t.Context())
	reply := new(blob)
	g.must(conn.Invoke(ctx, callMethod, newBlob(1, payloadSize), reply))
	scope.Close()
	g.check("a cached reply", reply)
}

// A goroutine gets its reply just before the handler returns, and reads it after.
func TestLifetimeBackgroundCall(t *testing.T) {
	for name, detach := range map[string]func(*testing.T, context.Context) context.Context{
		"WithoutCancel": func(_ *testing.T, ctx context.Context) context.Context { return context.WithoutCancel(ctx) },
		"and a timeout": func(t *testing.T, ctx context.Context) context.Context {
			ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Minute)
			t.Cleanup(cancel)
			return ctx
		},
		"Abandon first": func(_ *testing.T, ctx context.Context) context.Context {
			rebuf.ScopeFrom(ctx).Abandon()
			return ctx
		},
	} {
		t.Run(name, func(t *testing.T) {
			g := newRig(t)
			g.pauseCollector()
			backend := (&rig{T: t, r: g.r, pool: g.pool}).start(handlers{call: echo})
			prefetched := make(chan *blob, 1)
			g.start(handlers{call: func(ctx context.Context, req *blob) (*blob, error) {
				prefetched <- backend.call(detach(t, ctx), newBlob(2, payloadSize))
				return req, nil
			}})
			g.call(t.Context(), newBlob(1, payloadSize))
			g.awaitBorrowed(0)
			g.check("a prefetched reply", <-prefetched)
		})
	}
}
