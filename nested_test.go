package rebuf_test

import (
	"context"
	"net/http"
	"runtime"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc"

	"github.com/rebuf/rebuf"
	"github.com/rebuf/rebuf/internal/testutil"
)

func TestLifetimeNestedScope(t *testing.T) {
	inEachSetup(t, func(g *rig) {
		g.pauseCollector()
		backend := g.sibling().start(handlers{call: echo})
		mapped, unmap, unmapped := unmapper(g, payloadSize)
		kept := make(chan *blob, 1)
		g.start(handlers{call: func(ctx context.Context, req *blob) (*blob, error) {
			ctx, cancel := context.WithTimeout(ctx, time.Minute)
			defer cancel()
			ctx, scope := g.r.NewScope(ctx)
			defer testutil.Churn(g.pool)
			defer scope.Close()
			switch req.GetId() {
			case 0:
				return filled(0, rebuf.ScopeFrom(ctx).Alloc(payloadSize)), nil
			case 1:
				return &blob{Id: 1, Data: rebuf.ScopeFrom(ctx).Hold(g.r.Wrap(mapped.GetData(), unmap))}, nil
			case 2:
				rebuf.ScopeFrom(ctx).Abandon()
				kept <- req
			}
			return backend.Call(ctx, req)
		}})
		for id := range 4 {
			g.check("a reply", g.call(g.Context(), newBlob(id, payloadSize)))
		}
		g.awaitBorrowed(0)
		g.check("a kept request", <-kept)
		testutil.Eventually(g, "the callback runs", func() bool { return unmapped.Load() == 1 })
	})
}

// lenders are the ways in which a response can come to use a nested scope's memory.
// Each returns a check to make once the call is over.
var lenders = map[string]func(ctx context.Context, backend *rig) (_ *blob, after func()){
	"reply": func(ctx context.Context, backend *rig) (*blob, func()) {
		reply, _ := backend.Call(ctx, newBlob(1, payloadSize))
		return reply, func() {}
	},
	"Alloc": func(ctx context.Context, _ *rig) (*blob, func()) {
		return filled(1, rebuf.ScopeFrom(ctx).Alloc(payloadSize)), func() {}
	},
	"Buffer": func(ctx context.Context, backend *rig) (*blob, func()) {
		buf := backend.r.NewBuffer(payloadSize)
		filled(1, buf.Bytes())
		return &blob{Id: 1, Data: rebuf.ScopeFrom(ctx).Hold(buf)}, func() {}
	},
	"Wrap": func(ctx context.Context, backend *rig) (*blob, func()) {
		mapped, unmap, unmapped := unmapper(backend, payloadSize)
		return &blob{Id: 1, Data: rebuf.ScopeFrom(ctx).Hold(backend.r.Wrap(mapped.GetData(), unmap))}, func() {
			testutil.CollectUntil(backend, "the callback runs", func() bool { return unmapped.Load() == 1 })
		}
	},
}

// beforeEncoding has f run once a unary handler and rebuf's interceptor have returned.
func (g *rig) beforeEncoding(f func()) {
	g.before = append(g.before, grpc.ChainUnaryInterceptor(func(ctx context.Context, req any, _ *grpc.UnaryServerInfo, next grpc.UnaryHandler) (any, error) {
		defer f()
		return next(ctx, req)
	}))
}

// reuse overwrites what has been released, and lets a Wrap's callback run.
func (g *rig) reuse() {
	testutil.Churn(g.pool)
	runtime.GC()
}

func TestLifetimeNestedScopeWithoutItsHandlersHelp(t *testing.T) {
	for situation, prepare := range map[string]func(*rig) (method string){
		"disabled": func(g *rig) string {
			g.must(g.r.Disable(callMethod))
			return callMethod
		},
		"unscoped": func(*rig) string { return otherMethod },
		"no Recycler": func(g *rig) string {
			g.r = nil
			return callMethod
		},
		"hidden stream": func(g *rig) string {
			g.before = append(g.before, grpc.ChainUnaryInterceptor(func(ctx context.Context, req any, _ *grpc.UnaryServerInfo, next grpc.UnaryHandler) (any, error) {
				return next(grpc.NewContextWithServerTransportStream(ctx, &hidingStream{grpc.ServerTransportStreamFromContext(ctx)}), req)
			}))
			return callMethod
		},
	} {
		for name, lend := range lenders {
			t.Run(situation+"/"+name, func(t *testing.T) {
				g, backend := newRig(t), newRig(t).start(handlers{call: echo})
				method, checks := prepare(g), make(chan func(), 1)
				g.beforeEncoding(backend.reuse)
				g.start(handlers{call: func(ctx context.Context, _ *blob) (*blob, error) {
					ctx, scope := backend.r.NewScope(ctx)
					defer scope.Close()
					resp, after := lend(ctx, backend)
					checks <- after
					return resp, nil
				}})
				reply := new(blob)
				g.must(g.conn.Invoke(t.Context(), method, new(blob), reply))
				g.check("the reply", reply)
				(<-checks)()
			})
		}
	}
}

func TestLifetimeNestedScopeClosedAfterItsHandler(t *testing.T) {
	for name, lend := range lenders {
		t.Run(name, func(t *testing.T) {
			g, backend := newRig(t), newRig(t).start(handlers{call: echo})
			scopes, checks := make(chan *rebuf.Scope, 1), make(chan func(), 1)
			g.beforeEncoding(func() {
				(<-scopes).Close()
				backend.reuse()
			})
			g.start(handlers{call: func(ctx context.Context, _ *blob) (*blob, error) {
				ctx, scope := backend.r.NewScope(ctx)
				resp, after := lend(ctx, backend)
				scopes <- scope
				checks <- after
				return resp, nil
			}})
			g.check("the reply", g.call(t.Context(), new(blob)))
			(<-checks)()
		})
	}
}

// An in-process tunnel serves a unary call with the context of the stream that carries it.
func TestLifetimeNestedScopeInATunnelledCall(t *testing.T) {
	g, responses := newRig(t), make(chan *blob, 1)
	g.start(handlers{chat: func(stream chatStream) error {
		ctx := grpc.NewContextWithServerTransportStream(stream.Context(), tunnelledStream{})
		_, scope := g.r.NewScope(ctx)
		defer scope.Close()
		responses <- filled(1, scope.Alloc(payloadSize))
		return nil
	}})
	g.finish(g.chat(t.Context()))
	g.check("the response", <-responses)
}

type tunnelledStream struct{ grpc.ServerTransportStream }

func (tunnelledStream) Method() string { return otherMethod }

func TestNestedScopeRecyclesWhereNoResponseIsToCome(t *testing.T) {
	g, backend := newRig(t), newRig(t).start(handlers{call: echo, chat: echoStream})
	backend.pauseCollector()
	use := func(ctx context.Context) error {
		ctx, scope := backend.r.NewScope(ctx)
		defer scope.Close()
		_, err := backend.Call(ctx, newBlob(1, payloadSize))
		return err
	}
	contexts := make(chan context.Context, 1)
	g.start(handlers{
		chat: func(stream chatStream) error { return use(stream.Context()) },
		call: func(ctx context.Context, _ *blob) (*blob, error) {
			contexts <- context.WithoutCancel(ctx)
			return new(blob), nil
		},
	})
	g.finish(g.chat(t.Context()))
	g.call(t.Context(), new(blob))
	g.must(use(<-contexts))
	testutil.Eventually(g, "both calls are recycled, on both sides", func() bool { return backend.stats(callMethod).Recycled == 4 })

	_, err := g.Other(t.Context(), new(blob))
	g.must(err)
	unscoped := <-contexts
	g.must(use(unscoped))
	ctx, scope := backend.r.NewScope(unscoped)
	defer scope.Close()
	stream := backend.chat(ctx)
	backend.exchange(stream, newBlob(1, payloadSize))
	backend.finish(stream)
	if calls, chats := backend.stats(callMethod), backend.stats(chatMethod); calls.Abandoned.UnscopedHandler != 1 || chats.LiftedBytes != 2*payloadSize {
		t.Errorf("from an unscoped handler, calls have %+v and streams %+v; want only the streams to borrow", calls, chats)
	}
}

func TestLifetimeNestedScopeBehindAnInnerTimeout(t *testing.T) {
	for name, lend := range lenders {
		t.Run(name, func(t *testing.T) {
			g, backend := newRig(t), newRig(t).start(handlers{call: echo})
			timedOut, logged := make(chan struct{}), make(chan func())
			g.after = append(g.after, grpc.ChainUnaryInterceptor(func(ctx context.Context, req any, _ *grpc.UnaryServerInfo, next grpc.UnaryHandler) (any, error) {
				go func() { _, _ = next(context.WithoutCancel(ctx), req) }()
				return nil, context.DeadlineExceeded
			}))
			g.start(handlers{call: func(ctx context.Context, _ *blob) (*blob, error) {
				<-timedOut
				ctx, scope := backend.r.NewScope(ctx)
				resp, after := lend(ctx, backend)
				scope.Close()
				backend.reuse()
				g.check("what a logger inside the timeout sees", resp)
				runtime.KeepAlive(ctx)
				logged <- after
				return resp, nil
			}})
			if _, err := g.Call(t.Context(), new(blob)); err == nil {
				t.Error("the call did not time out")
			}
			close(timedOut)
			(<-logged)()
		})
	}
}

func TestLifetimeNilRecyclersScopeHidesTheHandlers(t *testing.T) {
	g, kept := newRig(t), make(chan *blob, 2)
	g.pauseCollector()
	g.start(handlers{call: func(ctx context.Context, req *blob) (*blob, error) {
		ctx, scope := (*rebuf.Recycler)(nil).NewScope(ctx)
		if req.GetId() == 1 {
			scope.Abandon()
			kept <- req
		} else {
			kept <- filled(2, rebuf.ScopeFrom(ctx).Alloc(payloadSize)) // its scope stays open
		}
		return new(blob), nil
	}})
	for id := range 2 {
		g.call(t.Context(), newBlob(id, payloadSize))
		g.awaitBorrowed(0)
		g.check("kept", <-kept)
	}
}

// ServeHTTP returns from a cancelled call, and so the middleware closes its scope,
// while the handler runs on.
func TestLifetimeHTTPMiddlewareLendsNothingToHandlers(t *testing.T) {
	for name, lend := range lenders {
		t.Run(name, func(t *testing.T) {
			g, backend := newRig(t), newRig(t).start(handlers{call: echo})
			checks := make(chan func(), 1)
			g.tls, g.http, g.middleware = true, true, func(next http.Handler) http.Handler {
				return http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
					ctx, _ := backend.r.NewScope(req.Context())
					next.ServeHTTP(w, req.WithContext(context.WithValue(ctx, closeKey{}, rebuf.ScopeFrom(ctx).Close)))
				})
			}
			g.start(handlers{call: func(ctx context.Context, _ *blob) (*blob, error) {
				resp, after := lend(ctx, backend)
				ctx.Value(closeKey{}).(func())()
				backend.reuse()
				checks <- after
				return resp, nil
			}})
			reply, err := g.Other(t.Context(), new(blob))
			g.must(err)
			g.check("the reply", reply)
			(<-checks)()
		})
	}
}

type closeKey struct{}

func TestLifetimeOuterAbandonUnderHTTPMiddleware(t *testing.T) {
	g, kept := newRig(t), make(chan *blob, 2)
	g.pauseCollector()
	var closed atomic.Bool
	g.tls, g.http, g.middleware = true, true, func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
			defer closed.Store(true)
			ctx, scope := g.r.NewScope(req.Context())
			defer scope.Close()
			kept <- filled(2, scope.Alloc(payloadSize))
			next.ServeHTTP(w, req.WithContext(ctx))
		})
	}
	g.before = append(g.before, grpc.ChainUnaryInterceptor(func(ctx context.Context, req any, _ *grpc.UnaryServerInfo, next grpc.UnaryHandler) (any, error) {
		rebuf.ScopeFrom(ctx).Abandon()
		kept <- req.(*blob)
		return next(ctx, req)
	}))
	g.start(handlers{call: echo}).call(t.Context(), newBlob(1, payloadSize))
	testutil.Eventually(g, "the middleware returns", closed.Load)
	g.awaitBorrowed(0)
	g.check("kept", <-kept, <-kept)
}

func TestLifetimeNestedScopeBehindAnInterceptorThatDropsValues(t *testing.T) {
	g := newRig(t)
	g.pauseCollector()
	g.outside(func(_ context.Context, req any, next grpc.UnaryHandler) (any, error) {
		defer testutil.Churn(g.pool)
		return next(context.Background(), req)
	})
	g.start(handlers{call: func(ctx context.Context, _ *blob) (*blob, error) {
		_, scope := g.r.NewScope(ctx)
		defer scope.Close()
		return filled(1, scope.Alloc(payloadSize)), nil
	}})
	g.check("the reply", g.call(t.Context(), new(blob)))
}
