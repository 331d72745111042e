package rebuf_test

import (
	"context"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"google.golang.org/grpc"

	"github.com/rebuf/rebuf"
	"github.com/rebuf/rebuf/internal/testpb"
	"github.com/rebuf/rebuf/internal/testutil"
)

func TestLifetimeUnaryCallRecycles(t *testing.T) {
	for name, respond := range map[string]func(g *rig, scope *rebuf.Scope, req *blob) (resp *blob, referenced int){
		"the request": func(_ *rig, _ *rebuf.Scope, req *blob) (*blob, int) { return req, payloadSize },
		"Alloc": func(_ *rig, scope *rebuf.Scope, _ *blob) (*blob, int) {
			defer scope.Close() // which a server's scope ignores
			return filled(2, scope.Alloc(payloadSize)), payloadSize
		},
		"Hold": func(g *rig, scope *rebuf.Scope, _ *blob) (*blob, int) {
			buf := g.r.NewBuffer(payloadSize)
			filled(2, buf.Bytes())
			return &blob{Id: 2, Data: scope.Hold(buf)}, payloadSize
		},
		"a short part": func(_ *rig, _ *rebuf.Scope, req *blob) (*blob, int) {
			return &blob{Id: req.GetId(), Data: req.GetData()[:10]}, 0
		},
		"empty": func(*rig, *rebuf.Scope, *blob) (*blob, int) { return &blob{}, 0 },
		"nil":   func(*rig, *rebuf.Scope, *blob) (*blob, int) { return nil, 0 },
	} {
		t.Run(name, func(t *testing.T) {
			inEachSetup(t, func(g *rig) {
				g.pauseCollector()
				var referenced, length atomic.Int64
				g.start(handlers{call: func(ctx context.Context, req *blob) (*blob, error) {
					resp, n := respond(g, rebuf.ScopeFrom(ctx), req)
					referenced.Add(int64(n))
					length.Store(int64(len(resp.GetData())))
					g.check("the request", req)
					return resp, nil
				}})
				for id := range 3 {
					if reply := g.call(g.Context(), newBlob(id, payloadSize)); !intact(reply) || len(reply.GetData()) != int(length.Load()) {
						g.Error("the reply is corrupt")
					}
				}
				g.awaitBorrowed(0)
				got := g.stats(callMethod)
				if got.Calls != 3 || got.Recycled != 3 || got.LiftedBytes != 3*payloadSize || got.ReferencedBytes != uint64(referenced.Load()) {
					g.Errorf("stats = %+v", got)
				}
			})
		})
	}
}

func TestLifetimeUnaryReplyLastsUntilClose(t *testing.T) {
	inEachSetup(t, func(g *rig) {
		g.pauseCollector()
		g.start(handlers{call: echo})
		ctx, scope := g.r.NewScope(g.Context())
		borrowed := []*blob{g.call(ctx, newBlob(1, payloadSize)), g.call(ctx, newBlob(2, payloadSize)), filled(3, scope.Alloc(payloadSize))}
		unnamed, err := g.Other(ctx, newBlob(4, payloadSize))
		g.must(err)
		unscoped := g.call(g.Context(), newBlob(5, payloadSize))
		g.awaitBorrowed(3 * payloadSize)
		g.check("before Close", borrowed...)

		scope.Close()
		scope.Close()
		late := []*blob{g.call(ctx, newBlob(6, payloadSize)), filled(7, scope.Alloc(payloadSize))}
		scope.Close()
		g.awaitBorrowed(0)
		g.check("never borrowed", append(late, unnamed, unscoped)...)
		if intact(borrowed[0]) && intact(borrowed[1]) {
			g.Error("the replies were not recycled")
		}
	})
}

func TestLifetimeStreamMessageLastsUntilTheNextRecv(t *testing.T) {
	inEachSetup(t, func(g *rig) {
		g.pauseCollector()
		last := make(chan *blob, 1)
		g.start(handlers{chat: func(stream chatStream) error {
			var latest *blob
			err := each(stream, func(b *blob) error {
				g.check("on the server", b)
				latest = b
				return stream.Send(b)
			})
			g.check("after a failed Recv", latest)
			last <- latest
			return err
		}})
		ctx, scope := g.r.NewScope(g.Context())
		stream := g.chat(ctx)
		var reply *blob
		for id := range 5 {
			reply = g.exchange(stream, newBlob(id, payloadSize))
			g.check("on the client", reply)
			g.awaitBorrowed(2 * payloadSize) // one message on each side
		}
		g.finish(stream)
		scope.Close()
		g.check("the last messages", reply, <-last)
		if got := g.stats(chatMethod); got.Recycled != 2 || got.LiftedBytes != 10*payloadSize || got.CopiedBytes < 10*payloadSize {
			g.Errorf("stats = %+v", got)
		}
	})
}

func TestLifetimeOneWayStreams(t *testing.T) {
	inEachSetup(t, func(g *rig) {
		g.pauseCollector()
		requests := make(chan *blob, 1)
		g.start(handlers{
			upload: func(stream uploadStream) error {
				g.must(each(stream, func(b *blob) error { g.check("an upload", b); return nil }))
				return stream.SendAndClose(filled(9, rebuf.ScopeFrom(stream.Context()).Alloc(payloadSize)))
			},
			download: func(req *blob, stream downloadStream) error {
				requests <- req
				for id := range 4 {
					g.must(stream.Send(filled(id, rebuf.ScopeFrom(stream.Context()).Alloc(payloadSize))))
				}
				return nil
			},
		})
		ctx, scope := g.r.NewScope(g.Context())
		upload, err := g.Upload(ctx)
		g.must(err)
		for id := range 4 {
			g.must(upload.Send(newBlob(id, payloadSize)))
		}
		reply, err := upload.CloseAndRecv()
		g.must(err)
		download, err := g.Download(ctx, newBlob(8, payloadSize))
		g.must(err)
		g.must(each(download, func(b *blob) error { g.check("a download", b); return nil }))
		scope.Close()
		g.check("the only messages", reply, <-requests)
		for _, method := range []string{testpb.Blobs_Upload_FullMethodName, testpb.Blobs_Download_FullMethodName} {
			if got := g.stats(method); got.Recycled != 2 || got.LiftedBytes != 4*payloadSize {
				g.Errorf("%s: stats = %+v", method, got)
			}
		}
	})
}

func TestLifetimeAbandonKeepsEverythingSoFar(t *testing.T) {
	inEachSetup(t, func(g *rig) {
		kept := make(chan *blob, 20)
		keep := func(ctx context.Context, b *blob) {
			scope, buf := rebuf.ScopeFrom(ctx), g.r.NewBuffer(payloadSize)
			filled(7, buf.Bytes())
			kept <- b
			kept <- filled(6, scope.Alloc(payloadSize))
			kept <- &blob{Id: 7, Data: scope.Hold(buf)}
			scope.Abandon()
		}
		g.start(handlers{
			call: func(ctx context.Context, req *blob) (*blob, error) { keep(ctx, req); return req, nil },
			chat: func(stream chatStream) error {
				return each(stream, func(b *blob) error { keep(stream.Context(), b); return stream.Send(b) })
			},
		})
		ctx, scope := g.r.NewScope(g.Context())
		keep(ctx, g.call(ctx, newBlob(1, payloadSize)))
		stream := g.chat(ctx)
		for id := range 2 {
			keep(ctx, g.exchange(stream, newBlob(id, payloadSize)))
		}
		g.finish(stream)
		scope.Close()
		for len(kept) > 0 {
			g.check("abandoned", <-kept)
		}
		if got := g.stats(callMethod).Abandoned; got.Requested != 2 {
			g.Errorf("stats = %+v", got)
		}
	})
}

func TestLifetimeUnscopedMethodKeepsItsRequest(t *testing.T) {
	inEachSetup(t, func(g *rig) {
		kept := make(chan *blob, 3)
		g.start(handlers{call: func(ctx context.Context, req *blob) (*blob, error) {
			if rebuf.ScopeFrom(ctx) == nil {
				kept <- req // of the same type as the scoped method's
			}
			return req, nil
		}})
		for id := range 3 {
			_, err := g.Other(g.Context(), newBlob(id, payloadSize))
			g.must(err)
			g.call(g.Context(), newBlob(id, payloadSize))
		}
		g.check("unscoped", <-kept, <-kept, <-kept)
	})
}

func TestReusedRequestDoesNotBringAnEarlierLoan(t *testing.T) {
	g := newRig(t).start(handlers{call: echo})
	g.pauseCollector()
	// An unscoped stream decodes into a pooled message, and keeps the payload.
	pooled := new(blob)
	decode := func(b *blob) {
		pieces, err := g.r.Codec().Marshal(b)
		g.must(err)
		g.must(g.r.Codec().Unmarshal(pieces, pooled))
	}
	decode(newBlob(1, payloadSize))
	kept := &blob{Id: 1, Data: pooled.GetData()}

	desc := testpb.Blobs_ServiceDesc
	desc.Methods = []grpc.MethodDesc{{MethodName: "Call", Handler: func(_ any, ctx context.Context, decode func(any) error, intercept grpc.UnaryServerInterceptor) (any, error) {
		g.must(decode(pooled))
		return intercept(ctx, pooled, &grpc.UnaryServerInfo{FullMethod: callMethod}, func(context.Context, any) (any, error) { return &blob{}, nil })
	}}}
	reusing := &rig{T: t, r: g.r, pool: g.pool, desc: &desc}
	reusing.start(handlers{}).call(t.Context(), &blob{})
	g.awaitBorrowed(0)
	g.check("the kept payload", kept)
}

func TestLifetimeSharedResponse(t *testing.T) {
	inEachSetup(t, func(g *rig) {
		shared := newBlob(99, 100)
		// An outer interceptor holds one call back, request in hand, while others
		// send the same response.
		returned, resume := make(chan struct{}), make(chan struct{})
		g.before = slices.Insert(g.before, 0, grpc.ChainUnaryInterceptor(func(ctx context.Context, req any, _ *grpc.UnaryServerInfo, next grpc.UnaryHandler) (any, error) {
			resp, err := next(ctx, req)
			if req.(*blob).GetId() == 0 {
				close(returned)
				<-resume
				g.check("the slow call's request", req.(*blob))
			}
			return resp, err
		}))
		g.start(handlers{call: func(context.Context, *blob) (*blob, error) { return shared, nil }})
		g.pauseCollector()
		var slow sync.WaitGroup
		slow.Go(func() { g.call(g.Context(), newBlob(0, payloadSize)) })
		<-returned
		_, err := g.Other(g.Context(), &blob{Id: 1})
		g.must(err)
		g.call(g.Context(), newBlob(2, payloadSize))
		g.awaitBorrowed(payloadSize)
		if got := g.stats(callMethod); got.ReferencedBytes != 0 || got.Recycled != 1 || got.CopiedBytes > 150 {
			g.Errorf("another call sent the slow one's response: %+v", got)
		}
		close(resume)
		slow.Wait()
		g.collectBorrowed() // another call may have displaced its entry
	})
}

func TestNilResponseStaysNilAndIsRecycled(t *testing.T) {
	g := newRig(t)
	g.pauseCollector()
	g.outside(func(ctx context.Context, req any, next grpc.UnaryHandler) (any, error) {
		resp, err := next(ctx, req)
		if resp.(*blob) != nil {
			t.Error("an interceptor saw a message where the handler returned nil")
		}
		g.check("a request", req.(*blob))
		return resp, err
	})
	g.start(handlers{call: func(context.Context, *blob) (*blob, error) { return nil, nil }})
	g.call(t.Context(), newBlob(1, payloadSize))
	g.awaitEnded(1)
	if got := g.stats(callMethod); got.Recycled != 1 {
		t.Errorf("the call was not recycled: %+v", got)
	}
}

func TestLifetimeResponseSentElsewhereFirst(t *testing.T) {
	g := newRig(t)
	g.pauseCollector()
	subscriber, delivered := make(chan chatStream, 1), make(chan struct{})
	g.before = append(g.before, grpc.ChainUnaryInterceptor(func(ctx context.Context, req any, info *grpc.UnaryServerInfo, next grpc.UnaryHandler) (any, error) {
		resp, err := next(ctx, req)
		if info.FullMethod == callMethod {
			_, auditErr := g.Other(ctx, resp.(*blob))
			if g.must(auditErr); g.stats(callMethod).ReferencedBytes > 0 {
				t.Error("a client call took over the response, which an interceptor may yet write to")
			}
			g.must((<-subscriber).Send(resp.(*blob)))
			<-delivered
			g.check("the response", resp.(*blob))
		}
		return resp, err
	}))
	g.start(handlers{call: echo, chat: func(stream chatStream) error {
		subscriber <- stream
		return each(stream, nil)
	}})
	g.must(g.r.Disable(chatMethod)) // makes it an unscoped stream
	stream := g.chat(t.Context())
	go func() {
		defer close(delivered)
		if b, err := stream.Recv(); err != nil || !intact(b) {
			t.Errorf("the broadcast is corrupt (%v)", err)
		}
	}()
	g.check("the reply", g.call(t.Context(), newBlob(1, payloadSize)))
}

func TestLifetimeProxy(t *testing.T) {
	inEachSetup(t, func(g *rig) {
		g.pauseCollector()
		backend := g.sibling().start(handlers{call: echo, chat: echoStream})
		g.start(handlers{
			call: func(ctx context.Context, req *blob) (*blob, error) { return backend.Call(ctx, req) },
			chat: func(front chatStream) error {
				back := backend.chat(front.Context())
				defer backend.finish(back)
				return each(front, func(b *blob) error { return front.Send(backend.exchange(back, b)) })
			},
		})
		for id := range 3 {
			g.check("a forwarded call", g.call(g.Context(), newBlob(id, payloadSize)))
		}
		g.awaitBorrowed(0)
		lifted := uint64(9 * payloadSize)
		if strings.HasSuffix(g.Name(), "interceptors_after") {
			lifted = 6 * payloadSize // the timeout derives a context, so the replies are not borrowed
		}
		if got := g.stats(callMethod); got.Recycled != 9 || got.LiftedBytes != lifted {
			g.Errorf("stats = %+v", got)
		}
		stream := g.chat(g.Context())
		for id := range 3 {
			g.check("a forwarded message", g.exchange(stream, newBlob(id, payloadSize)))
		}
		g.finish(stream)
	})
}

func TestNilAndEndedScopesAreSafe(t *testing.T) {
	g := newRig(t)
	_, ended := g.r.NewScope(t.Context())
	ended.Close()
	for _, scope := range []*rebuf.Scope{nil, ended} {
		buf := g.r.NewBuffer(payloadSize)
		filled(1, buf.Bytes())
		held, made := &blob{Id: 1, Data: scope.Hold(buf)}, filled(2, scope.Alloc(payloadSize))
		testutil.WantPanic(t, "given to Hold", buf.Release)
		if borrowed := g.r.Stats().BorrowedBytes; borrowed != 0 {
			t.Errorf("%d bytes are borrowed", borrowed)
		}
		scope.Abandon()
		scope.Close()
		g.check("ordinary memory", held, made)
	}
}

func TestScopeHoldsABoundedAmount(t *testing.T) {
	g := newRig(t).start(handlers{call: echo})
	ctx, scope := g.r.NewScope(t.Context())
	first := filled(3, scope.Alloc(payloadSize))
	for range 100 {
		scope.Alloc(1 << 20)
	}
	scope.Hold(g.r.Wrap(make([]byte, 64<<20), nil))
	buf := g.r.NewBuffer(payloadSize)
	filled(1, buf.Bytes())
	mapped, unmap, calls := unmapper(g, payloadSize)
	beyond := []*blob{
		{Id: 1, Data: scope.Hold(buf)}, {Id: 1, Data: scope.Hold(g.r.Wrap(mapped.GetData(), unmap))},
		g.call(ctx, newBlob(2, payloadSize)), first,
	}
	testutil.CollectUntil(t, "nothing is pinned", func() bool { return g.r.Stats().BorrowedBytes == 0 && calls.Load() == 1 })
	scope.Close()
	if g.check("past the bound", beyond...); g.stats(callMethod).Abandoned.Overflowed != 1 {
		t.Errorf("stats = %+v", g.stats(callMethod))
	}
}

func TestScopeIsSafeForConcurrentUse(t *testing.T) {
	g := newRig(t).start(handlers{call: echo})
	ctx, scope := g.r.NewScope(t.Context())
	var wg sync.WaitGroup
	for id := range 8 {
		wg.Go(func() {
			reply := g.call(ctx, filled(id, scope.Alloc(payloadSize)))
			if scope.Hold(g.r.NewBuffer(payloadSize)); id == 4 {
				scope.Abandon()
			}
			g.check("concurrent", reply)
		})
	}
	wg.Wait()
	for range 2 {
		wg.Go(scope.Close)
		wg.Go(func() { scope.Alloc(payloadSize) })
	}
	wg.Wait()
	g.collectBorrowed()
}

func TestMillionMessagesHoldConstantMemory(t *testing.T) {
	count := 1_000_000
	if testutil.Race {
		count /= 50
	}
	const size = 1025
	g := newRig(t, rebuf.WithPayloadThreshold(size))
	g.start(handlers{download: func(_ *blob, stream downloadStream) error {
		want := newBlob(1, size)
		for range count {
			data := rebuf.ScopeFrom(stream.Context()).Alloc(size)
			copy(data, want.GetData())
			if err := stream.Send(&blob{Id: 1, Data: data}); err != nil {
				return err
			}
		}
		return nil
	}})
	ctx, scope := g.r.NewScope(t.Context())
	defer scope.Close()
	stream, err := g.Download(ctx, &blob{})
	g.must(err)
	var heaps []int
	for i := 1; i <= count; i++ {
		b, err := stream.Recv()
		g.must(err)
		if i == count/5 || i == count-1000 {
			g.check("the stream", b)
			heaps = append(heaps, testutil.LiveHeap())
		}
	}
	if growth := heaps[1] - heaps[0]; !testutil.Race && growth > 2<<20 {
		t.Errorf("the heap grew by %d bytes", growth)
	}
}
