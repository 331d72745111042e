package rebuf_test

import (
	"context"
	"errors"
	"runtime"
	"testing"
	"weak"

	"google.golang.org/grpc"

	"github.com/rebuf/rebuf"
	"github.com/rebuf/rebuf/internal/address"
	"github.com/rebuf/rebuf/internal/testutil"
	"github.com/rebuf/rebuf/pool"
)

// A validator holds the final chunk while it reads on to the end. That breaks the
// written rule, but storage servers do it.
func TestLifetimeMessageThatBorrowsNothingEndsNoLoan(t *testing.T) {
	for _, closing := range []int{0, 100} {
		g, kept := newRig(t), make(chan *blob, 1)
		g.pauseCollector()
		g.start(handlers{chat: func(stream chatStream) error {
			g.recv(stream)
			final := g.recv(stream)
			g.must(each(stream, func(*blob) error { g.check("the final chunk", final); return nil }))
			kept <- final
			return nil
		}})
		g.feed(t.Context(), payloadSize, payloadSize, closing, closing)
		g.awaitEnded(1)
		g.check("the final chunk, after the call", <-kept)
		if got := g.stats(chatMethod); got.RecycledBytes != payloadSize || got.AbandonedBytes != payloadSize {
			t.Errorf("stats = %+v, want one chunk recycled and one abandoned", got)
		}
	}
}

func TestLifetimeFailedRecvEndsNoLoan(t *testing.T) {
	g := newRig(t)
	g.pauseCollector()
	refused := make(chan *blob, 1)
	g.outsideStreams(refuseMessage(1, refused))
	g.start(handlers{chat: func(stream chatStream) error {
		first := g.recv(stream)
		if _, err := stream.Recv(); !errors.Is(err, errBroken) {
			t.Errorf("the second Recv returned %v", err)
		}
		g.check("around a failed Recv", first, <-refused)
		return nil
	}})
	g.feed(t.Context(), payloadSize, payloadSize)
}

// heldBeyondThePool returns the live heap that is not idle in g's pool.
func (g *rig) heldBeyondThePool() int {
	testutil.RunFinalizers(g)
	return testutil.LiveHeap() - g.pool.Stats().IdleBytes
}

func TestIdleStreamsPinNothing(t *testing.T) {
	const streams, size = 20, 1 << 20
	for name, use := range map[string]func(*rig, context.Context){
		"their latest message": func(*rig, context.Context) {},
		"Alloc":                func(_ *rig, ctx context.Context) { rebuf.ScopeFrom(ctx).Alloc(size) },
		"Hold":                 func(g *rig, ctx context.Context) { rebuf.ScopeFrom(ctx).Hold(g.r.NewBuffer(size)) },
		"replies": func(g *rig, ctx context.Context) {
			for range 3 {
				g.call(ctx, &blob{Data: make([]byte, size)})
				g.call(ctx, &blob{Note: string(make([]byte, size))})
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			g := newRig(t)
			g.start(handlers{call: echo, chat: func(stream chatStream) error {
				return each(stream, func(b *blob) error { use(g, stream.Context()); return stream.Send(b) })
			}})
			ctx, scope := g.r.NewScope(t.Context())
			defer scope.Close()
			before := g.heldBeyondThePool()
			var open []any
			for range streams {
				stream := g.chat(ctx)
				g.exchange(stream, &blob{Data: make([]byte, size)})
				open = append(open, stream)
			}
			g.collectBorrowed()
			if held := g.heldBeyondThePool() - before; held > streams*size/4 {
				t.Errorf("%d idle streams hold %d bytes", streams, held)
			}
			if got := g.stats(chatMethod); got.AbandonedBytes < 2*streams*size {
				t.Errorf("stats = %+v, want the collected messages counted as abandoned", got)
			}
			runtime.KeepAlive(open)
		})
	}
}

func TestScopeLivesThroughAnyNumberOfCalls(t *testing.T) {
	g := newRig(t).start(handlers{call: echo, chat: echoStream})
	g.pauseCollector()
	ctx, scope := g.r.NewScope(t.Context())
	early, stream := g.call(ctx, newBlob(1, payloadSize)), g.chat(ctx)
	latest := g.exchange(stream, newBlob(2, payloadSize))
	for range 300 { // several prunings
		g.call(ctx, new(blob))
	}
	jobs := make(chan job, 2)
	jobs <- keep(ctx, early)
	jobs <- keep(ctx, latest)
	g.finish(stream)

	before := testutil.LiveHeap()
	for range 5000 {
		g.call(ctx, new(blob))
	}
	if growth := testutil.LiveHeap() - before; growth > 150<<10 && !testutil.Race {
		t.Errorf("the scope grew by %d bytes", growth)
	}
	scope.Close()
	g.redeem(jobs)
	g.wantRecycled(callMethod, 2*payloadSize)
	g.wantRecycled(chatMethod, payloadSize)
}

// Each of these leaves much of what it receives to the collector.
func TestScopingMakesNoMoreGarbage(t *testing.T) {
	testutil.SkipAllocationTest(t)
	const size = 100 << 10
	req := newBlob(1, size)
	drain := handlers{
		upload: func(stream uploadStream) error {
			return errors.Join(each(stream, func(*blob) error { return nil }), stream.SendAndClose(new(blob)))
		},
		call: func(context.Context, *blob) (*blob, error) { return nil, errBroken },
	}
	for name, call := range map[string]func(*rig){
		"one-message uploads": func(g *rig) { g.upload(g.Context(), req) },
		"two-message uploads": func(g *rig) { g.upload(g.Context(), req, req) },
		"failing calls":       func(g *rig) { _, _ = g.Call(g.Context(), req) },
	} {
		for _, budget := range []int{0, 64 << 20} {
			garbage := func(methods ...string) int {
				p, _ := pool.New()
				r := rebuf.New(rebuf.WithPool(p), rebuf.WithReclaim(budget), rebuf.WithScopes(methods...))
				g, calls := (&rig{T: t, r: r, pool: p}).start(drain), 0
				g.pauseCollector()
				return testutil.BytesPerRun(100, func() {
					call(g)
					calls++
					if calls%20 == 0 {
						testutil.RunFinalizers(t)
					}
				})
			}
			const perCall = 4 << 10 // for the stats handler and the scope
			if alone, scoped := garbage(), garbage(scopedMethods...); scoped > alone+perCall {
				t.Errorf("%s, reclaiming %d: %d bytes for each call when scoped, and %d when left alone", name, budget, scoped, alone)
			}
		}
	}
}

func TestPayloadsAreAligned(t *testing.T) {
	aligned := func(b *blob) *blob {
		if at := address.OfBytes(b.GetData()); at%64 != 0 {
			t.Errorf("a payload of %d bytes is at %#x, want a multiple of 64", len(b.GetData()), at)
		}
		return b
	}
	for _, opt := range []rebuf.Option{rebuf.WithReclaim(0), rebuf.WithReclaim(8 << 20), rebuf.WithSampling(2, nil)} {
		g := newRig(t, opt)
		g.start(handlers{call: func(_ context.Context, req *blob) (*blob, error) { return aligned(req), nil }})
		for _, size := range []int{16 << 10, 16<<10 + 1, 19_000, 21_000, 27_000, payloadSize, 1<<20 + 3} {
			for range 4 {
				ctx, scope := g.r.NewScope(t.Context())
				aligned(g.call(ctx, newBlob(1, size)))
				scope.Close()
				reply, err := g.Other(t.Context(), newBlob(1, size))
				g.must(err)
				aligned(reply)
				g.fillPoolWithOddBuffers()
			}
		}
	}
}

// fillPoolWithOddBuffers replaces each idle buffer with a part of an array.
func (g *rig) fillPoolWithOddBuffers() {
	for _, class := range g.pool.Stats().Classes {
		odd := make([][]byte, class.IdleBytes/class.Size)
		for i := range odd {
			g.pool.GetDirty(class.Size)
			odd[i] = make([]byte, class.Size+1)[1:]
		}
		for i := range odd {
			g.pool.Put(&odd[i])
		}
	}
}

func TestScopeDoesNotKeepACancelledStream(t *testing.T) {
	g := newRig(t).start(handlers{chat: echoStream})
	ctx, scope := g.r.NewScope(t.Context())
	defer scope.Close()
	ctx, cancel := context.WithCancel(ctx)
	stream, err := g.conn.NewStream(ctx, &grpc.StreamDesc{ClientStreams: true, ServerStreams: true}, chatMethod)
	g.must(err)
	g.must(errors.Join(stream.SendMsg(newBlob(1, payloadSize)), stream.RecvMsg(new(blob))))
	cancel()
	ref := weak.Make(testutil.Object(stream))
	testutil.CollectUntil(t, "the stream, with its unread data, is collected", func() bool { return ref.Value() == nil })
}

type tenantKey struct{}

// A tenantStream learns from each message whose call it is, as an authorizing interceptor's does.
type tenantStream struct {
	grpc.ServerStream
	ctx context.Context
}

func (s *tenantStream) Context() context.Context { return s.ctx }

func (s *tenantStream) RecvMsg(m any) error {
	err := s.ServerStream.RecvMsg(m)
	s.ctx = context.WithValue(s.ctx, tenantKey{}, m.(*blob).GetId())
	return err
}

func TestHandlerSeesTheLatestContextOfAnOuterStream(t *testing.T) {
	for _, g := range []*rig{newRig(t), {T: t, r: rebuf.New()}} {
		g.outsideStreams(func(stream grpc.ServerStream, next func(grpc.ServerStream) error) error {
			return next(&tenantStream{stream, stream.Context()})
		})
		g.start(handlers{chat: func(stream chatStream) error {
			scope := rebuf.ScopeFrom(stream.Context())
			return each(stream, func(b *blob) error {
				ctx := stream.Context()
				if tenant := ctx.Value(tenantKey{}); tenant != b.GetId() {
					t.Errorf("the context of message %d has the tenant %v", b.GetId(), tenant)
				}
				if rebuf.ScopeFrom(ctx) != scope || rebuf.RecyclerFrom(ctx) != g.r {
					t.Error("the context has lost its Scope or its Recycler")
				}
				return nil
			})
		}}).feed(t.Context(), 10, payloadSize)
	}
}
