package rebuf_test

import (
	"context"
	"slices"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"

	"github.com/rebuf/rebuf"
	"github.com/rebuf/rebuf/internal/testutil"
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
	embed := func(s grpc.ServerTransportStream) grpc.ServerTransportStream { return &embeddingStream{s} }
	hide := func(s grpc.ServerTransportStream) grpc.ServerTransportStream { return &hidingStream{s} }
	for _, c := range []struct {
		wrap        func(grpc.ServerTransportStream) grpc.ServerTransportStream
		beforeCache bool
	}{{embed, true}, {embed, false}, {hide, false}, {hide, true}} {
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
		g.check("cached", <-kept)
		if g.stats(callMethod).Recycled != 1 {
			t.Errorf("stats = %+v, want the other call recycled", g.stats(callMethod))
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
			backend := g.sibling().start(handlers{call: echo})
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

// The background call's context differs from the handler's, but has the same Done.
func TestLifetimeBackgroundCallBehindADetachingInterceptor(t *testing.T) {
	for name, detach := range map[string]func(*testing.T, context.Context) context.Context{
		"WithoutCancel": func(_ *testing.T, ctx context.Context) context.Context { return context.WithoutCancel(ctx) },
		"tied to the server": func(t *testing.T, ctx context.Context) context.Context {
			return withValuesOf{t.Context(), ctx}
		},
	} {
		for _, nested := range []bool{false, name == "WithoutCancel"} {
			t.Run(name, func(t *testing.T) {
				g, prefetched := newRig(t), make(chan *blob, 1)
				g.pauseCollector()
				backend := g.sibling().start(handlers{call: echo})
				g.outside(func(ctx context.Context, req any, next grpc.UnaryHandler) (any, error) {
					return next(detach(t, ctx), req)
				})
				if nested {
					g.inside(func(ctx context.Context, req any, next grpc.UnaryHandler) (any, error) {
						ctx, scope := g.r.NewScope(ctx)
						defer scope.Close()
						return next(ctx, req)
					})
				}
				g.start(handlers{call: func(ctx context.Context, _ *blob) (*blob, error) {
					prefetched <- backend.call(detach(t, ctx), newBlob(2, payloadSize))
					return backend.Call(ctx, newBlob(1, payloadSize))
				}})
				g.check("the reply", g.call(t.Context(), new(blob)))
				g.wantRecycled(callMethod, 3*payloadSize) // the backend's requests, and the handler's own reply
				g.check("a prefetched reply", <-prefetched)
			})
		}
	}
}

type withValuesOf struct {
	context.Context
	values context.Context
}

func (c withValuesOf) Value(key any) any { return c.values.Value(key) }

func TestContextWithMoreValuesIsStillTheHandlersOwn(t *testing.T) {
	for _, setup := range []string{"plain", "interceptors before"} {
		g := newRig(t)
		setups[setup](g)
		backend := g.sibling().start(handlers{call: echo})
		g.start(handlers{call: func(ctx context.Context, _ *blob) (*blob, error) {
			return backend.Call(metadata.AppendToOutgoingContext(ctx, "key", "value"), newBlob(1, payloadSize))
		}})
		g.call(t.Context(), new(blob))
		if got := g.stats(callMethod); got.LiftedBytes != 2*payloadSize {
			t.Errorf("%s: stats = %+v, want the reply borrowed", setup, got)
		}
	}
}

func TestLifetimeAbandonWithOptionsGivenTwice(t *testing.T) {
	for name, second := range map[string]func(*rig) *rebuf.Recycler{
		"one Recycler": func(g *rig) *rebuf.Recycler { return g.r },
		"two Recyclers": func(g *rig) *rebuf.Recycler {
			return rebuf.New(rebuf.WithPool(g.pool), rebuf.WithScopes(scopedMethods...))
		},
	} {
		for _, first := range []bool{true, false} {
			t.Run(name, func(t *testing.T) {
				g, kept := newRig(t), make(chan *blob, 4)
				g.pauseCollector()
				if first {
					g.before = second(g).ServerOptions()
				} else {
					g.after = second(g).ServerOptions()
				}
				g.start(handlers{
					call: func(ctx context.Context, req *blob) (*blob, error) {
						rebuf.ScopeFrom(ctx).Abandon()
						kept <- req
						return new(blob), nil
					},
					chat: func(stream chatStream) error {
						return each(stream, func(b *blob) error { rebuf.ScopeFrom(stream.Context()).Abandon(); kept <- b; return nil })
					},
				})
				g.call(t.Context(), newBlob(1, payloadSize))
				g.feed(t.Context(), payloadSize, payloadSize, payloadSize)
				g.awaitEnded(2)
				g.check("abandoned", <-kept, <-kept, <-kept, <-kept)
			})
		}
	}
}

func TestLifetimeOuterAbandonAtTheEndOfAStream(t *testing.T) {
	g, kept := newRig(t), make(chan *blob, 1)
	g.pauseCollector()
	g.outsideStreams(func(stream grpc.ServerStream, next func(grpc.ServerStream) error) error {
		defer rebuf.ScopeFrom(stream.Context()).Abandon()
		return next(stream)
	})
	g.start(handlers{chat: func(stream chatStream) error {
		kept <- filled(1, rebuf.ScopeFrom(stream.Context()).Alloc(payloadSize))
		return nil
	}})
	g.feed(t.Context())
	g.awaitEnded(1)
	g.check("abandoned", <-kept)
}

// An outer interceptor has a scope of its own, and the handler abandons.
func TestLifetimeAbandonCoversAnOuterInterceptorsScope(t *testing.T) {
	g, kept := newRig(t), make(chan *blob, 1)
	g.pauseCollector()
	backend := g.sibling().start(handlers{chat: echoStream})
	g.outside(func(ctx context.Context, _ any, next grpc.UnaryHandler) (any, error) {
		ctx, scope := g.r.NewScope(ctx)
		defer scope.Close()
		stream := backend.chat(ctx)
		defer backend.finish(stream)
		defer backend.exchange(stream, newBlob(2, payloadSize))
		return next(ctx, backend.exchange(stream, newBlob(1, payloadSize)))
	})
	g.start(handlers{call: func(ctx context.Context, req *blob) (*blob, error) {
		rebuf.ScopeFrom(ctx).Abandon()
		kept <- req
		return new(blob), nil
	}})
	g.call(t.Context(), new(blob))
	g.check("abandoned", <-kept)
}

func TestLifetimeAbandonCoversOpenNestedScopesAndNoOthers(t *testing.T) {
	g := newRig(t).start(handlers{call: echo, download: sendBlobs(3)})
	g.pauseCollector()
	ctx, outer := g.r.NewScope(t.Context())
	defer outer.Close()
	wantRecycled := func(which string, scope *rebuf.Scope, b *blob) {
		scope.Close()
		testutil.Churn(g.pool)
		if intact(b) {
			t.Errorf("%s did not recycle", which)
		}
	}

	_, abandoned := g.r.NewScope(ctx)
	_, sibling := g.r.NewScope(ctx)
	lent := filled(1, sibling.Alloc(payloadSize))
	abandoned.Abandon()
	wantRecycled("a sibling", sibling, lent)

	_, allocating := g.r.NewScope(ctx)
	kept := []*blob{filled(2, allocating.Alloc(payloadSize))}
	streaming, scope := g.r.NewScope(ctx)
	defer scope.Close()
	g.download(streaming, func(b *blob) {
		outer.Abandon()
		kept = append(kept, b)
	})
	allocating.Close()
	g.check("lent by open nested scopes", kept...)

	_, later := g.r.NewScope(ctx)
	wantRecycled("a later scope", later, filled(3, later.Alloc(payloadSize)))
}

func TestLifetimeAbandonCoversAScopeBetweenItAndTheHandlers(t *testing.T) {
	g, kept := newRig(t), make(chan *blob, 1)
	g.start(handlers{call: func(ctx context.Context, _ *blob) (*blob, error) {
		ctx, outer := g.r.NewScope(ctx)
		defer outer.Close()
		_, inner := g.r.NewScope(ctx)
		defer inner.Close()
		kept <- filled(1, inner.Alloc(payloadSize))
		outer.Abandon()
		return new(blob), nil
	}})
	g.call(t.Context(), new(blob))
	g.awaitEnded(1)
	g.check("abandoned", <-kept)
}
