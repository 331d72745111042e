package rebuf_test

import (
	"context"
	"runtime"
	"sync"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/mem"
	"google.golang.org/grpc/stats"

	"github.com/rebuf/rebuf"
	"github.com/rebuf/rebuf/internal/testutil"
)

// These tests are about calls that pass several interceptors or sets of options, or share a message with other calls.

// A sentHook is a stats handler that is given each message once gRPC has sent it.
type sentHook struct {
	inspector
	sent func(*blob)
}

func (h sentHook) HandleRPC(_ context.Context, event stats.RPCStats) {
	if out, ok := event.(*stats.OutPayload); ok {
		h.sent(out.Payload.(*blob))
	}
}

// A service may pool its own responses, and take each back at OutPayload.
func TestResponseIsNotReadOnceItHasBeenSent(t *testing.T) {
	if !testutil.Race {
		t.Skip("only the race detector sees the read")
	}
	g := newRig(t)
	var nextOwner sync.WaitGroup
	g.before = append(g.before, grpc.StatsHandler(sentHook{sent: func(b *blob) {
		nextOwner.Go(func() { b.Data, b.Parts = nil, nil })
	}}))
	g.start(handlers{call: func(context.Context, *blob) (*blob, error) {
		return &blob{Parts: []*blob{{Id: 1}}}, nil
	}})
	for range 20 {
		g.call(t.Context(), new(blob))
	}
	g.awaitEnded(20)
	nextOwner.Wait()
}

func TestMemoryBorrowedBetweenTwoSetsOfOptionsIsRecycled(t *testing.T) {
	g := newRig(t)
	g.pauseCollector()
	g.before = append(g.before, g.r.ServerOptions()...)
	g.outside(func(ctx context.Context, req any, next grpc.UnaryHandler) (any, error) {
		resp, err := next(ctx, req)
		resp.(*blob).Data = filled(0, rebuf.ScopeFrom(ctx).Alloc(payloadSize)).GetData()
		return resp, err
	})
	g.start(handlers{call: func(context.Context, *blob) (*blob, error) { return new(blob), nil }})
	g.check("the reply", g.call(t.Context(), new(blob)))
	g.awaitEnded(1)
	if s := g.stats(callMethod); s.Recycled != 1 || s.RecycledBytes != payloadSize {
		t.Errorf("the call was not recycled: %+v", s)
	}
}

func TestStreamBehindAnotherRecyclerCountsWhatItSends(t *testing.T) {
	g := newRig(t)
	g.before = append(g.before, rebuf.New().ServerOptions()...)
	g.r.NewBuffer(payloadSize).Release() // the process has lent something
	g.start(handlers{download: sendBlobs(3)})
	g.download(t.Context(), nil)
	g.awaitEnded(1)
	if s := g.stats(downloadMethod); s.CopiedBytes < 3*payloadSize {
		t.Errorf("CopiedBytes = %d, want at least %d", s.CopiedBytes, 3*payloadSize)
	}
}

func TestStreamWithOptionsTwiceSendsTheMessageItself(t *testing.T) {
	g := newRig(t)
	g.r.NewBuffer(payloadSize).Release() // the process has lent something
	sent, seen := newBlob(1, 10), make(chan *blob, 1)
	g.before = append(g.r.ServerOptions(), grpc.StatsHandler(sentHook{sent: func(b *blob) { seen <- b }}))
	g.start(handlers{download: func(_ *blob, stream downloadStream) error { return stream.Send(sent) }})
	g.download(t.Context(), nil)
	if <-seen != sent {
		t.Error("gRPC was given a copy of a message that nothing else was sending")
	}
}

func TestRepeatedHandlerUnderTwoRecyclersCountsOnce(t *testing.T) {
	g := newRig(t)
	g.outside(func(ctx context.Context, req any, next grpc.UnaryHandler) (any, error) {
		_, _ = next(ctx, req)
		return next(ctx, req)
	})
	g.before = append(g.before, rebuf.New(rebuf.WithScopes(callMethod)).ServerOptions()...)
	g.start(handlers{call: echo})
	g.call(t.Context(), new(blob))
	g.awaitEnded(1)
	if s := g.stats(callMethod); s.Calls != 1 {
		t.Errorf("one call was counted as %d", s.Calls)
	}
}

func TestLifetimeMessageThatIsAResponseAndGoesThroughAPassingCodecAtOnce(t *testing.T) {
	g := newRig(t)
	g.pauseCollector()
	buf := g.r.NewBuffer(stallSize)
	shared, sent := frozenBlob(1, buf), make(chan struct{})
	other := g.sibling().start(handlers{call: func(context.Context, *blob) (*blob, error) { return shared, nil }})
	g.after = append(g.after, grpc.ForceServerCodecV2(editingCodec{g.r.Codec(), func(_ encoding.CodecV2, v any) (mem.BufferSlice, error) {
		if _, err := other.Other(t.Context(), new(blob)); err != nil { // this stands for another goroutine
			return nil, err
		}
		return passingCodec{}.Marshal(v)
	}}))
	g.start(handlers{download: func(_ *blob, stream downloadStream) error {
		defer close(sent)
		defer testutil.Churn(g.pool)
		defer buf.Release()
		return stream.Send(shared)
	}})
	stream, err := g.Download(t.Context(), new(blob))
	g.must(err)
	<-sent
	g.check("a shared message", &blob{Id: 1, Data: g.recv(stream).GetData()})
}

func TestSharedResponseIsCountedOnlyForItsOwnCall(t *testing.T) {
	g := newRig(t)
	shared := newBlob(1, payloadSize)
	g.outside(func(ctx context.Context, req any, next grpc.UnaryHandler) (any, error) {
		resp, err := next(ctx, req)
		if method, _ := grpc.Method(ctx); method == callMethod { // this stands for another client
			_, err = g.Other(t.Context(), new(blob))
		}
		return resp, err
	})
	g.start(handlers{call: func(context.Context, *blob) (*blob, error) { return shared, nil }})
	g.call(t.Context(), new(blob))
	if got, want := g.stats(callMethod).CopiedBytes, len(mustMarshal(g, shared)); got != uint64(want) {
		t.Errorf("CopiedBytes = %d, want %d", got, want)
	}
}

func TestResponseIsCountedUnderTwoRecyclers(t *testing.T) {
	g := newRig(t)
	g.after = rebuf.New(rebuf.WithScopes(callMethod)).ServerOptions()
	g.start(handlers{call: echo})
	g.call(t.Context(), newBlob(1, payloadSize))
	if s := g.stats(callMethod); s.CopiedBytes+s.ReferencedBytes < payloadSize {
		t.Errorf("the response was not counted: %+v", s)
	}
}

type relayedStream struct {
	grpc.ServerStream
	relay func(send func(any) error, m any) error
}

func (s relayedStream) SendMsg(m any) error { return s.relay(s.ServerStream.SendMsg, m) }

// relaySends adds a stream interceptor outside rebuf's, which passes each message on by way of relay.
func (g *rig) relaySends(relay func(send func(any) error, m any) error) {
	g.outsideStreams(func(stream grpc.ServerStream, next func(grpc.ServerStream) error) error {
		return next(relayedStream{stream, relay})
	})
}

func TestStreamRecyclesBehindOuterInterceptors(t *testing.T) {
	for name, add := range map[string]func(*rig){
		"one that sends from another goroutine": func(g *rig) {
			g.relaySends(func(send func(any) error, m any) error {
				done := make(chan error)
				go func() { done <- send(m) }()
				return <-done
			})
		},
		"sixty": func(g *rig) {
			for range 60 {
				g.relaySends(func(send func(any) error, m any) error { return send(m) })
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			g := newRig(t)
			g.pauseCollector()
			add(g)
			stream := g.start(handlers{chat: echoStream}).chat(t.Context())
			const count = 10
			for id := range count {
				g.exchange(stream, newBlob(id, payloadSize))
			}
			g.finish(stream)
			g.awaitEnded(1)
			if got := g.stats(chatMethod).RecycledBytes / payloadSize; got < count-2 {
				t.Errorf("%d of %d messages were recycled: %+v", got, count, g.stats(chatMethod))
			}
		})
	}
}

func TestResponseIsCountedAfterACollection(t *testing.T) {
	g := newRig(t)
	g.outside(func(ctx context.Context, req any, next grpc.UnaryHandler) (any, error) {
		defer runtime.GC()
		return next(ctx, req)
	})
	g.start(handlers{call: func(context.Context, *blob) (*blob, error) { return newBlob(1, payloadSize), nil }})
	want := sizeOf(g.call(t.Context(), new(blob)))
	if got := g.stats(callMethod).CopiedBytes; got != want {
		t.Errorf("CopiedBytes = %d, want %d", got, want)
	}
}
