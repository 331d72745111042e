package rebuf_test

import (
	"context"
	"errors"
	"io"
	"runtime"
	"testing"

	"google.golang.org/grpc"

	"github.com/rebuf/rebuf"
	"github.com/rebuf/rebuf/internal/testutil"
)

// A job is a message that has been kept.
type job struct {
	blob *blob
	loan rebuf.Loan
}

func keep(ctx context.Context, b *blob) job { return job{b, rebuf.ScopeFrom(ctx).Keep(b)} }

// redeem checks the jobs, and releases them.
func (g *rig) redeem(jobs chan job) {
	g.Helper()
	for len(jobs) > 0 {
		j := <-jobs
		g.check("a kept message", j.blob)
		j.loan.Release()
	}
}

func (g *rig) wantRecycled(method string, bytes int) {
	g.Helper()
	g.awaitBorrowed(0)
	if got := g.stats(method); got.RecycledBytes != uint64(bytes) {
		g.Errorf("%s: stats = %+v, want %d bytes recycled", method, got, bytes)
	}
}

func TestLifetimeKeepOutlastsEveryKindOfCall(t *testing.T) {
	inEachSetup(t, func(g *rig) {
		g.pauseCollector()
		jobs := make(chan job, 20)
		g.start(handlers{
			call: func(ctx context.Context, req *blob) (*blob, error) {
				jobs <- keep(ctx, req)
				return req, nil
			},
			chat: func(stream chatStream) error {
				return each(stream, func(b *blob) error {
					jobs <- keep(stream.Context(), b)
					return stream.Send(b)
				})
			},
		})
		ctx, scope := g.r.NewScope(g.Context())
		jobs <- keep(ctx, g.call(ctx, newBlob(1, payloadSize)))
		stream := g.chat(ctx)
		for id := range 3 {
			jobs <- keep(ctx, g.exchange(stream, newBlob(id, payloadSize)))
		}
		g.finish(stream)
		scope.Close()
		g.awaitEnded(2)
		g.redeem(jobs)
		g.wantRecycled(callMethod, 2*payloadSize)
		g.wantRecycled(chatMethod, 6*payloadSize) // the last messages too
	})
}

func TestLifetimeReleasedLoanLeavesTheCallItsMessage(t *testing.T) {
	inEachSetup(t, func(g *rig) {
		g.pauseCollector()
		borrow := func(ctx context.Context, b *blob) *blob {
			keep(ctx, b).loan.Release()
			g.check("a message whose Loan has ended", b)
			return b
		}
		g.start(handlers{
			call: func(ctx context.Context, req *blob) (*blob, error) { return borrow(ctx, req), nil },
			upload: func(stream uploadStream) error {
				var last *blob
				g.must(each(stream, func(b *blob) error { last = borrow(stream.Context(), b); return nil }))
				testutil.Churn(g.pool)
				return stream.SendAndClose(last)
			},
		})
		ctx, scope := g.r.NewScope(g.Context())
		defer scope.Close()
		borrow(ctx, g.call(ctx, newBlob(1, payloadSize)))
		g.check("the last message, as a response", g.upload(ctx, newBlob(2, payloadSize), newBlob(3, payloadSize)))
	})
}

// A unary handler answers with the last message of a downstream stream.
func TestLifetimeKeptLastMessageInAResponse(t *testing.T) {
	for name, c := range map[string]struct {
		method   string
		nested   bool
		recycled int
	}{
		"the handler's scope": {callMethod, false, payloadSize},
		"a nested scope":      {callMethod, true, payloadSize},
		"an unscoped handler": {otherMethod, true, 0},
	} {
		t.Run(name, func(t *testing.T) {
			g := newRig(t)
			g.pauseCollector()
			backend := g.sibling().start(handlers{download: sendBlobs(1)})
			g.beforeEncoding(func() { testutil.Churn(g.pool) })
			g.start(handlers{call: func(ctx context.Context, _ *blob) (*blob, error) {
				if c.nested {
					var scope *rebuf.Scope
					ctx, scope = g.r.NewScope(ctx)
					defer scope.Close()
				}
				last := backend.download(ctx, nil)
				defer keep(ctx, last).loan.Release()
				return last, nil
			}})
			reply := new(blob)
			g.must(g.conn.Invoke(t.Context(), c.method, new(blob), reply))
			g.check("the reply", reply)
			g.wantRecycled(downloadMethod, c.recycled)
		})
	}
}

func TestKeptLastMessageIsRecycledBeforeItsScopeEnds(t *testing.T) {
	g := newRig(t).start(handlers{download: sendBlobs(2)})
	g.pauseCollector()
	ctx, scope := g.r.NewScope(t.Context())
	defer scope.Close()
	g.download(ctx, func(b *blob) { keep(ctx, b).loan.Release() })
	g.wantRecycled(downloadMethod, 2*payloadSize)
	keep(ctx, g.download(ctx, nil)).loan.Release() // kept only once the stream is over
	g.wantRecycled(downloadMethod, 4*payloadSize)
}

func TestLifetimeKeptMessageMayBeWrittenAfterItsCall(t *testing.T) {
	g, jobs := newRig(t), make(chan job, 1)
	g.start(handlers{call: func(ctx context.Context, req *blob) (*blob, error) {
		jobs <- keep(ctx, req)
		return req, nil
	}})
	stream, err := g.conn.NewStream(t.Context(), &grpc.StreamDesc{}, callMethod)
	g.must(err)
	g.must(stream.SendMsg(newBlob(1, stallSize)))
	g.awaitEnded(1)
	clear((<-jobs).blob.GetData())
	reply := new(blob)
	g.must(stream.RecvMsg(reply))
	g.check("a response that was still waiting to be sent", reply)
}

func TestLifetimeTwoLoansOfOneMessage(t *testing.T) {
	g, jobs := newRig(t), make(chan job, 2)
	g.pauseCollector()
	g.outside(func(ctx context.Context, req any, next grpc.UnaryHandler) (any, error) {
		jobs <- keep(ctx, req.(*blob))
		return next(ctx, req)
	})
	g.start(handlers{call: func(ctx context.Context, req *blob) (*blob, error) {
		nested, scope := g.r.NewScope(ctx)
		defer scope.Close()
		jobs <- keep(nested, req)
		return new(blob), nil
	}})
	g.call(t.Context(), newBlob(1, payloadSize))
	g.awaitEnded(1)
	g.redeem(jobs)
	g.wantRecycled(callMethod, payloadSize)
}

func copyOf(b *blob) *blob { return &blob{Id: b.GetId(), Data: b.GetData()} }

// Each of these keeps a stream's message in a way that the scope cannot follow.
func TestLifetimeKeepOfAnUnknownMessageAbandons(t *testing.T) {
	for name, keepOne := range map[string]func(g *rig, stream chatStream) job{
		"a copy": func(g *rig, stream chatStream) job { return keep(stream.Context(), copyOf(g.recv(stream))) },
		"an earlier message that has a Loan": func(g *rig, stream chatStream) job {
			first := keep(stream.Context(), g.recv(stream))
			defer first.loan.Release()
			g.recv(stream)
			return keep(stream.Context(), first.blob)
		},
		"a struct that starts with the message": func(g *rig, stream chatStream) job {
			var pair struct {
				received blob
				other    *blob
			}
			g.must(stream.RecvMsg(&pair.received))
			pair.other = filled(9, rebuf.ScopeFrom(stream.Context()).Alloc(payloadSize))
			return job{pair.other, rebuf.ScopeFrom(stream.Context()).Keep(&pair)}
		},
		"a nested scope's": func(g *rig, stream chatStream) job {
			ctx, scope := g.r.NewScope(stream.Context())
			defer scope.Close()
			return keep(stream.Context(), g.call(ctx, newBlob(9, payloadSize)))
		},
	} {
		t.Run(name, func(t *testing.T) {
			g, jobs := newRig(t), make(chan job, 1)
			g.pauseCollector()
			g.start(handlers{call: echo, chat: func(stream chatStream) error {
				jobs <- keepOne(g, stream)
				return each(stream, func(*blob) error { return nil })
			}})
			g.feed(t.Context(), payloadSize, payloadSize, payloadSize)
			g.awaitEnded(1)
			g.redeem(jobs)
			if got := g.stats(chatMethod); got.Abandoned.Requested != 1 {
				t.Errorf("stats = %+v, want the call abandoned", got)
			}
		})
	}
}

// A hookedStream has a test's function receive for it.
type hookedStream struct {
	grpc.ServerStream
	recv func(m *blob) error
}

func (s hookedStream) RecvMsg(m any) error { return s.recv(m.(*blob)) }

// The handler reuses its message, so the scope knows that address from the last Recv.
func TestLifetimeKeepOfAMessageThatIsStillArriving(t *testing.T) {
	g, jobs := newRig(t), make(chan job, 1)
	g.pauseCollector()
	g.outsideStreams(func(stream grpc.ServerStream, next func(grpc.ServerStream) error) error {
		return next(hookedStream{stream, func(m *blob) error {
			err := stream.RecvMsg(m)
			if err == nil && m.GetId() == 1 {
				jobs <- job{copyOf(m), rebuf.ScopeFrom(stream.Context()).Keep(m)}
			}
			return err
		}})
	})
	g.start(handlers{chat: func(stream chatStream) error {
		for reused := new(blob); stream.RecvMsg(reused) == nil; {
			continue
		}
		return nil
	}})
	g.feed(t.Context(), payloadSize, payloadSize, payloadSize)
	g.redeem(jobs)
}

func TestLifetimeKeepOfAReplyThatIsStillArriving(t *testing.T) {
	g, jobs := newRig(t).start(handlers{call: echo}), make(chan job, 1)
	g.pauseCollector()
	cache := func(ctx context.Context, method string, req, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, opts ...grpc.CallOption) error {
		err := invoke(ctx, method, req, reply, conn, opts...)
		if reply.(*blob).GetId() == 1 {
			jobs <- keep(ctx, reply.(*blob))
		}
		return err
	}
	conn, err := grpc.NewClient(g.conn.Target(), append(g.r.DialOptions(), insecureCredentials, grpc.WithChainUnaryInterceptor(cache))...)
	g.must(err)
	defer conn.Close()
	ctx, scope := g.r.NewScope(t.Context())
	reused := new(blob)
	for id := range 2 {
		g.must(conn.Invoke(ctx, callMethod, newBlob(id, payloadSize), reused))
	}
	scope.Close()
	g.redeem(jobs)
}

// Between two sets of options, an interceptor fills the handler's message from another.
func TestLifetimeKeepOfAMessageThatAnInterceptorFilled(t *testing.T) {
	g, jobs := newRig(t), make(chan job, 3)
	g.pauseCollector()
	g.before = g.r.ServerOptions()
	g.outsideStreams(func(stream grpc.ServerStream, next func(grpc.ServerStream) error) error {
		return next(hookedStream{stream, func(m *blob) error {
			received := new(blob)
			err := stream.RecvMsg(received)
			m.Id, m.Data = received.GetId(), received.GetData()
			return err
		}})
	})
	g.start(handlers{chat: func(stream chatStream) error {
		return each(stream, func(b *blob) error { jobs <- keep(stream.Context(), b); return nil })
	}})
	g.feed(t.Context(), payloadSize, payloadSize, payloadSize)
	g.redeem(jobs)
}

// What borrowed nothing is still known, so keeping it costs the scope nothing.
func TestKeepOfAMessageThatBorrowedNothing(t *testing.T) {
	g, jobs := newRig(t), make(chan job, 10)
	g.pauseCollector()
	g.start(handlers{
		call: func(ctx context.Context, req *blob) (*blob, error) { jobs <- keep(ctx, req); return req, nil },
		chat: func(stream chatStream) error {
			return each(stream, func(b *blob) error { jobs <- keep(stream.Context(), b); return nil })
		},
		download: func(req *blob, stream downloadStream) error { jobs <- keep(stream.Context(), req); return nil },
	})
	ctx, scope := g.r.NewScope(t.Context())
	jobs <- keep(ctx, g.call(ctx, newBlob(1, 10)))
	scope.Keep((*blob)(nil)).Release()
	g.feed(ctx, 10, payloadSize, 10, payloadSize, 10)
	stream, err := g.Download(ctx, newBlob(1, payloadSize))
	g.must(errors.Join(err, each(stream, nil)))
	scope.Close()
	g.awaitEnded(3)
	g.redeem(jobs)
	g.wantRecycled(chatMethod, 2*payloadSize)
	for method, got := range g.r.Stats().Methods {
		if got.Recycled != got.Calls {
			t.Errorf("%s: stats = %+v, want every call recycled", method, got)
		}
	}
}

func TestLifetimeKeepOfASmallMessageLeavesTheChunkBeforeIt(t *testing.T) {
	g, kept := newRig(t), make(chan *blob, 1)
	g.pauseCollector()
	g.start(handlers{chat: func(stream chatStream) error {
		kept <- g.recv(stream)
		keep(stream.Context(), g.recv(stream)).loan.Release()
		return nil
	}})
	g.feed(t.Context(), payloadSize, 0)
	g.awaitEnded(1)
	g.check("the last chunk", <-kept)
}

func TestLifetimeKeepAfterACollection(t *testing.T) {
	g, jobs := newRig(t), make(chan job, 4)
	g.pauseCollector()
	g.start(handlers{chat: func(stream chatStream) error {
		return each(stream, func(b *blob) error {
			if b.GetId() == 0 {
				runtime.GC() // takes the stream's record of the message
			}
			jobs <- keep(stream.Context(), b)
			return nil
		})
	}})
	g.feed(t.Context(), payloadSize, payloadSize, payloadSize)
	g.awaitEnded(1)
	g.redeem(jobs)
	g.wantRecycled(chatMethod, 2*payloadSize) // the stream went on recycling
}

// After a collection, the scope cannot tell the message from another at its address.
func TestLifetimeKeepOfAForgottenAddress(t *testing.T) {
	g, jobs := newRig(t), make(chan job, 1)
	g.pauseCollector()
	g.start(handlers{chat: func(stream chatStream) error {
		b := g.recv(stream)
		runtime.GC()
		filled(int(b.GetId()), rebuf.ScopeFrom(stream.Context()).Alloc(payloadSize))
		b.Data = filled(int(b.GetId()), rebuf.ScopeFrom(stream.Context()).Alloc(payloadSize)).GetData()
		jobs <- keep(stream.Context(), b)
		return nil
	}})
	g.feed(t.Context(), payloadSize)
	g.awaitEnded(1)
	g.redeem(jobs)
}

func TestLifetimeLoanIsNotRecycledAfterAbandonOrDisable(t *testing.T) {
	for name, spoil := range map[string]func(g *rig, outer, inner *rebuf.Scope){
		"Abandon":       func(_ *rig, _, inner *rebuf.Scope) { inner.Abandon() },
		"outer Abandon": func(_ *rig, outer, _ *rebuf.Scope) { outer.Abandon() },
		"Disable":       func(g *rig, _, _ *rebuf.Scope) { g.must(g.r.Disable(callMethod)) },
	} {
		t.Run(name, func(t *testing.T) {
			g := newRig(t).start(handlers{call: echo})
			ctx, outer := g.r.NewScope(t.Context())
			defer outer.Close()
			ctx, inner := g.r.NewScope(ctx)
			j := keep(ctx, g.call(ctx, newBlob(1, payloadSize)))
			inner.Close()
			spoil(g, outer, inner)
			j.loan.Release()
			g.check("a released message", j.blob)
		})
	}
}

// The Loan is from before the call knew its method.
func TestLifetimeOuterLoanIsNotRecycledAfterDisable(t *testing.T) {
	g, jobs := newRig(t), make(chan job, 1)
	g.outside(func(ctx context.Context, req any, next grpc.UnaryHandler) (any, error) {
		jobs <- keep(ctx, req.(*blob))
		return next(ctx, req)
	})
	g.start(handlers{call: echo}).call(t.Context(), newBlob(1, payloadSize))
	g.awaitEnded(1)
	g.must(g.r.Disable(callMethod))
	j := <-jobs
	j.loan.Release()
	g.check("a released message", j.blob)
}

func TestLoanIsReleasedOnce(t *testing.T) {
	g := newRig(t).start(handlers{call: echo})
	ctx, scope := g.r.NewScope(t.Context())
	reply := g.call(ctx, newBlob(1, payloadSize))
	first, second := scope.Keep(reply), scope.Keep(reply)
	scope.Close()
	first.Release()
	testutil.WantPanic(t, "Loan that was already released", first.Release)
	g.check("the other Loan's message", reply)
	runtime.KeepAlive(second) // which is then forgotten
	g.collectBorrowed()

	for _, empty := range []rebuf.Loan{{}, (*rebuf.Scope)(nil).Keep(reply), new(rebuf.Scope).Keep(reply)} {
		empty.Release()
		empty.Release()
	}
}

func TestKeptMessagesMakeNoPayloadGarbage(t *testing.T) {
	testutil.SkipAllocationTest(t)
	const size, depth = 256 << 10, 8
	jobs := make(chan job, depth)
	enqueue := func(j job) {
		if len(jobs) == depth { // a consumer that is always behind
			(<-jobs).loan.Release()
		}
		jobs <- j
	}
	g := newRig(t).start(handlers{
		call: func(ctx context.Context, req *blob) (*blob, error) { enqueue(keep(ctx, req)); return new(blob), nil },
		chat: func(stream chatStream) error {
			return each(stream, func(b *blob) error { enqueue(keep(stream.Context(), b)); return stream.Send(new(blob)) })
		},
		upload: func(stream uploadStream) error {
			b, err := stream.Recv()
			enqueue(keep(stream.Context(), b))
			if _, end := stream.Recv(); !errors.Is(end, io.EOF) {
				return errors.Join(err, end)
			}
			return stream.SendAndClose(new(blob))
		},
	})
	stream := g.chat(t.Context())
	for name, send := range map[string]func(*blob){
		"a Recv loop that feeds a channel": func(b *blob) { g.exchange(stream, b) },
		"a write-behind queue":             func(b *blob) { g.call(t.Context(), b) },
		"a one-message upload":             func(b *blob) { g.upload(t.Context(), b) },
	} {
		// The client and the server share the process, and gRPC's own garbage for each
		// call comes to over 4% of this size. An empty message shows how much that is.
		garbage := func(b *blob) int { return testutil.WarmBytesPerRun(100, func() { send(b) }) }
		empty, full := garbage(new(blob)), garbage(newBlob(1, size))
		t.Logf("%s: %d bytes for an empty message, and %d for %d bytes", name, empty, full, size)
		if full-empty > size/40 {
			t.Errorf("%s: a payload adds %d bytes of garbage, want under 2.5%% of %d", name, full-empty, size)
		}
	}
}
