package rebuf_test

import (
	"context"
	"errors"
	"runtime"
	"sync/atomic"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/mem"
	"google.golang.org/grpc/stats"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/dynamicpb"

	"github.com/rebuf/rebuf"
	"github.com/rebuf/rebuf/internal/testpb"
	"github.com/rebuf/rebuf/internal/testutil"
)

// These tests are about when a served call ends, whatever its interceptors do.

// The response goes to a subscriber first, on a stream that rebuf has or has not wrapped.
func TestLifetimeFanOutAndCancel(t *testing.T) {
	for _, raw := range []bool{true, false} {
		g := newRig(t)
		g.pauseCollector()
		ctx, cancel := context.WithCancel(t.Context())
		subscribers, kept := make(chan grpc.ServerStream, 2), make(chan *blob, 1)
		delivered := make(chan struct{})
		g.outside(func(ctx context.Context, req any, next grpc.UnaryHandler) (any, error) {
			resp, err := next(ctx, req)
			g.must((<-subscribers).SendMsg(resp))
			<-delivered
			cancel()
			<-ctx.Done()
			g.check("the response, after the cancellation", resp.(*blob))
			kept <- resp.(*blob)
			return resp, err
		})
		g.outsideStreams(func(stream grpc.ServerStream, next func(grpc.ServerStream) error) error {
			if raw {
				subscribers <- stream
			}
			return next(stream)
		})
		g.start(handlers{call: echo, chat: func(stream chatStream) error {
			subscribers <- stream
			return each(stream, nil)
		}})
		subscriber := g.chat(t.Context())
		go func() { _, _ = g.Call(ctx, newBlob(1, payloadSize)) }()
		got, err := subscriber.Recv()
		g.must(err)
		close(delivered)
		g.awaitEnded(1)
		g.check("a response that was never sent on its call", got, <-kept)
	}
}

func TestLifetimeResponseIsWrittenAfterItWasFannedOut(t *testing.T) {
	g := newRig(t)
	g.r = rebuf.New(rebuf.WithPool(g.pool), rebuf.WithScopes(callMethod))
	g.pauseCollector()
	subscribers := make(chan chatStream, 1)
	g.outside(func(ctx context.Context, req any, next grpc.UnaryHandler) (any, error) {
		resp, err := next(ctx, req)
		g.must((<-subscribers).Send(resp.(*blob))) // it stalls, as the subscriber is not reading
		resp.(*blob).Id = 2
		filled(2, resp.(*blob).GetData())
		return resp, err
	})
	g.start(handlers{call: echo, chat: func(stream chatStream) error {
		subscribers <- stream
		return each(stream, nil)
	}})
	subscriber := g.chat(t.Context())
	reply := g.call(t.Context(), newBlob(1, stallSize))
	got, err := subscriber.Recv()
	g.must(err)
	g.check("the reply and the broadcast", reply, got)
	g.awaitBorrowed(0)
	if stats := g.stats(callMethod); stats.Recycled != 1 || stats.ReferencedBytes != stallSize {
		t.Errorf("stats = %+v, want the response sent by reference and recycled", stats)
	}
}

func TestLifetimeReplacedResponseIsLeftToTheCollector(t *testing.T) {
	for name, replace := range map[string]func(*rig, *blob) (any, error){
		"by a message": func(*rig, *blob) (any, error) { return new(blob), nil },
		"by an error":  func(*rig, *blob) (any, error) { return nil, errBroken },
		"after it was encoded": func(g *rig, resp *blob) (any, error) {
			pieces, err := g.r.Codec().Marshal(resp)
			pieces.Free()
			return new(blob), err
		},
	} {
		for _, doubled := range []bool{false, true} {
			t.Run(name, func(t *testing.T) {
				g, kept := newRig(t), make(chan *blob, 1)
				g.pauseCollector()
				if doubled {
					g.before = g.r.ServerOptions()
				}
				g.outside(func(ctx context.Context, req any, next grpc.UnaryHandler) (any, error) {
					resp, _ := next(ctx, req)
					kept <- resp.(*blob)
					return replace(g, resp.(*blob))
				})
				_, _ = g.start(handlers{call: echo}).Call(t.Context(), newBlob(1, payloadSize))
				g.awaitEnded(1)
				g.check("the first response", <-kept)
				if got := g.stats(callMethod); got.Recycled != 0 || got.AbandonedBytes != payloadSize {
					t.Errorf("stats = %+v, want the request abandoned", got)
				}
			})
		}
	}
}

// A passingCodec sends a Blob's payload from where it is.
type passingCodec struct{ encoding.CodecV2 }

func (passingCodec) Marshal(v any) (mem.BufferSlice, error) {
	data := v.(*blob).GetData()
	head := protowire.AppendVarint([]byte{2<<3 | 2}, uint64(len(data)))
	return mem.BufferSlice{mem.SliceBuffer(head), mem.SliceBuffer(data)}, nil
}

// stalledCall returns the reply to a unary call, which it reads only after the server has
// ended the call and its pool has been overwritten.
func (g *rig) stalledCall() *blob {
	g.Helper()
	stream, err := g.conn.NewStream(g.Context(), &grpc.StreamDesc{}, callMethod)
	g.must(err)
	g.must(stream.SendMsg(new(blob)))
	g.awaitEnded(1)
	testutil.Churn(g.pool)
	reply := new(blob)
	g.must(stream.RecvMsg(reply))
	return reply
}

func TestLifetimeResponseThatAnotherCodecEncodes(t *testing.T) {
	g := newRig(t)
	g.after = append(g.after, grpc.ForceServerCodecV2(passingCodec{encoding.GetCodecV2("proto")}))
	g.start(handlers{call: func(ctx context.Context, _ *blob) (*blob, error) {
		return filled(0, rebuf.ScopeFrom(ctx).Alloc(stallSize)), nil
	}})
	g.check("the reply", g.stalledCall())
	if got := g.stats(callMethod); got.Abandoned.OtherCodec != 1 {
		t.Errorf("stats = %+v, want one call abandoned for its codec", got)
	}
}

// A foreignBlob is no generated message, but the registered codec takes it.
type foreignBlob struct{ *blob }

func TestLifetimeForeignResponseIsNotRecycled(t *testing.T) {
	g, kept := newRig(t), make(chan *blob, 1)
	g.inside(func(ctx context.Context, req any, next grpc.UnaryHandler) (any, error) {
		resp, err := next(ctx, req)
		kept <- resp.(*blob) // as its codec might
		return foreignBlob{resp.(*blob)}, err
	})
	reply := g.start(handlers{call: echo}).call(t.Context(), newBlob(1, payloadSize))
	g.awaitEnded(1)
	g.check("a foreign response", reply, <-kept)
}

func TestLifetimeHedgedHandler(t *testing.T) {
	g := newRig(t)
	g.pauseCollector()
	var runs atomic.Int32
	started, ended, finished := make(chan struct{}), make(chan struct{}), make(chan struct{})
	g.outside(func(ctx context.Context, req any, next grpc.UnaryHandler) (any, error) {
		go func() { _, _ = next(context.WithoutCancel(ctx), req) }()
		<-started
		return next(ctx, req)
	})
	g.start(handlers{call: func(_ context.Context, req *blob) (*blob, error) {
		if runs.Add(1) == 1 {
			defer close(finished)
			close(started)
			<-ended
			g.check("the slower run's request", req)
		}
		return req, nil
	}})
	g.check("the reply", g.call(t.Context(), newBlob(1, payloadSize)))
	g.awaitEnded(1)
	close(ended)
	<-finished
	if got := g.stats(callMethod); got.Calls != 1 || got.ReferencedBytes != 0 {
		t.Errorf("stats = %+v, want one call, with nothing frozen under the slower run", got)
	}
}

func TestLifetimeRepeatedHandler(t *testing.T) {
	g, kept := newRig(t), make(chan *blob, 1)
	g.pauseCollector()
	g.outside(func(ctx context.Context, req any, next grpc.UnaryHandler) (any, error) {
		first, _ := next(ctx, req)
		kept <- first.(*blob)
		return next(ctx, req)
	})
	reply := g.start(handlers{call: echo}).call(t.Context(), newBlob(1, payloadSize))
	g.awaitEnded(1)
	g.check("both responses", reply, <-kept)
}

// The interceptor answers with an error, and something of its own reads on.
func TestLifetimeStreamThatAnOuterInterceptorFails(t *testing.T) {
	g, kept := newRig(t), make(chan *blob, 1)
	g.pauseCollector()
	g.outsideStreams(func(stream grpc.ServerStream, next func(grpc.ServerStream) error) error {
		return errors.Join(next(stream), errBroken)
	})
	g.start(handlers{chat: func(stream chatStream) error {
		kept <- filled(1, rebuf.ScopeFrom(stream.Context()).Alloc(payloadSize))
		return nil
	}})
	g.chat(t.Context())
	g.awaitEnded(1)
	g.check("a failed call's memory", <-kept)
}

func TestLifetimeOuterInterceptorBorrowsNothing(t *testing.T) {
	g, kept := newRig(t), make(chan *blob, 2)
	g.pauseCollector()
	g.outside(func(ctx context.Context, req any, next grpc.UnaryHandler) (any, error) {
		scope, buf := rebuf.ScopeFrom(ctx), g.r.NewBuffer(payloadSize)
		filled(3, buf.Bytes())
		kept <- filled(2, scope.Alloc(payloadSize))
		kept <- &blob{Id: 3, Data: scope.Hold(buf)}
		return next(ctx, req)
	})
	g.start(handlers{call: echo}).call(t.Context(), newBlob(1, payloadSize))
	g.awaitEnded(1)
	g.check("an outer interceptor's memory", <-kept, <-kept)
}

// Services put a finalizer on a response, to take its buffer back.
func TestLifetimeFinalizerOnTheResponse(t *testing.T) {
	for name, convert := range map[string]func(*blob) proto.Message{
		"generated": func(b *blob) proto.Message { return b },
		"with unknown fields": func(b *blob) proto.Message {
			b.ProtoReflect().SetUnknown([]byte{15 << 3, 1})
			return b
		},
		"dynamic": func(b *blob) proto.Message {
			m := dynamicpb.NewMessage(b.ProtoReflect().Descriptor())
			for field, value := range b.ProtoReflect().Range {
				m.Set(field, value)
			}
			return m
		},
	} {
		t.Run(name, func(t *testing.T) {
			g, cached := newRig(t), make(chan any, 1)
			var finalized atomic.Bool
			wantAlive := func(when string) {
				testutil.RunFinalizers(t)
				if finalized.Load() {
					t.Errorf("the response was finalized %s", when)
				}
			}
			g.outside(func(ctx context.Context, req any, next grpc.UnaryHandler) (any, error) {
				resp, err := next(ctx, req)
				wantAlive("before it was encoded")
				rebuf.ScopeFrom(ctx).Abandon()
				cached <- resp
				return resp, err
			})
			g.inside(func(context.Context, any, grpc.UnaryHandler) (any, error) {
				resp := convert(newBlob(1, payloadSize))
				runtime.SetFinalizer(resp, func(any) { finalized.Store(true) })
				return resp, nil
			})
			g.check("the reply", g.start(handlers{}).call(t.Context(), newBlob(2, payloadSize)))
			g.awaitEnded(1)
			wantAlive("while a cache had it")
			<-cached
			testutil.CollectUntil(t, "the response is finalized", finalized.Load)
		})
	}
}

func TestOptionsGivenTwiceStillRecycle(t *testing.T) {
	for name, second := range map[string]func(*rig) *rebuf.Recycler{
		"one Recycler":  func(g *rig) *rebuf.Recycler { return g.r },
		"two Recyclers": func(g *rig) *rebuf.Recycler { return newRig(g.T).r },
	} {
		t.Run(name, func(t *testing.T) {
			g := newRig(t)
			g.pauseCollector()
			g.before, g.dial = second(g).ServerOptions(), second(g).DialOptions()
			g.start(handlers{call: echo, chat: echoStream})
			ctx, scope := g.r.NewScope(t.Context())
			g.check("the reply", g.call(ctx, newBlob(1, payloadSize)))
			stream := g.chat(ctx)
			for id := range 3 {
				g.check("an echo", g.exchange(stream, newBlob(id, payloadSize)))
			}
			g.finish(stream)
			scope.Close()
			g.awaitBorrowed(0)
			calls, chats := g.stats(callMethod), g.stats(chatMethod)
			if calls.Calls != calls.Recycled || calls.Calls > 3 {
				t.Errorf("unary calls: %+v, want all recycled, and the served one counted once", calls)
			}
			if chats.Calls != chats.Recycled {
				t.Errorf("streams: %+v, want all recycled", chats)
			}
		})
	}
}

// ServeHTTP serves a call whose context comes from another call's handler.
func TestLifetimeCallInsideACall(t *testing.T) {
	g, inner := newRig(t), newRig(t)
	g.pauseCollector()
	carriers := make(chan context.Context, 1)
	inner.serveWithContext(carriers)
	inner.start(handlers{call: echo})
	g.start(handlers{call: func(ctx context.Context, req *blob) (*blob, error) {
		carriers <- ctx
		_, err := inner.Other(t.Context(), new(blob))
		inner.awaitEnded(1)
		g.check("the carrier's request", req)
		return req, err
	}})
	g.call(t.Context(), newBlob(1, payloadSize))
	g.awaitEnded(1)
	if got := g.stats(callMethod); got.RecycledBytes != payloadSize {
		t.Errorf("stats = %+v, want the carrier's request recycled at its own end", got)
	}
}

func TestLifetimeServiceUnderAnAlias(t *testing.T) {
	g, kept := newRig(t), make(chan *blob, 1)
	g.pauseCollector()
	alias := testpb.Blobs_ServiceDesc
	alias.ServiceName = "old.Blobs"
	g.desc = &alias
	g.outside(func(ctx context.Context, req any, next grpc.UnaryHandler) (any, error) {
		if req.(*blob).GetId() == 1 {
			rebuf.ScopeFrom(ctx).Abandon()
			kept <- req.(*blob)
		}
		return next(ctx, req)
	})
	g.start(handlers{call: echo})
	for id := range 2 {
		g.must(g.conn.Invoke(t.Context(), "/old.Blobs/Call", newBlob(id, payloadSize), new(blob)))
	}
	g.awaitEnded(2)
	g.check("a cached request", <-kept)
	if got := g.stats(callMethod); got.Recycled != 1 {
		t.Errorf("stats = %+v, want one call recycled", got)
	}
}

// An outer interceptor has no scope to abandon in a call of an unscoped method, so the
// handler must get none, whatever name reaches rebuf's interceptor.
func TestLifetimeMethodRenamedByAnInterceptor(t *testing.T) {
	g, kept := newRig(t), make(chan *blob, 1)
	rename := func(ctx context.Context, req any, info *grpc.UnaryServerInfo, next grpc.UnaryHandler) (any, error) {
		info.FullMethod = callMethod
		resp, err := next(ctx, req)
		rebuf.ScopeFrom(ctx).Abandon()
		kept <- resp.(*blob)
		return resp, err
	}
	g.before = append(g.before, grpc.ChainUnaryInterceptor(rename))
	g.start(handlers{call: func(ctx context.Context, _ *blob) (*blob, error) {
		return filled(1, rebuf.ScopeFrom(ctx).Alloc(payloadSize)), nil
	}})
	_, err := g.Other(t.Context(), new(blob))
	g.must(err)
	g.awaitEnded(1)
	g.check("a cached response", <-kept)
}

func TestContextWithoutItsValuesMeansNoScope(t *testing.T) {
	for name, drop := range map[string]func(*rig){
		"an interceptor": func(g *rig) {
			g.outside(func(_ context.Context, req any, next grpc.UnaryHandler) (any, error) { return next(t.Context(), req) })
		},
		"a stats handler": func(g *rig) { g.after = append(g.after, grpc.StatsHandler(forgetfulHandler{inspector{g}})) },
	} {
		g, kept := newRig(t), make(chan *blob, 1)
		drop(g)
		g.start(handlers{call: func(_ context.Context, req *blob) (*blob, error) { kept <- req; return req, nil }})
		g.call(t.Context(), newBlob(1, payloadSize))
		g.awaitEnded(1)
		g.check("behind "+name, <-kept)
	}
}

type forgetfulHandler struct{ inspector }

func (h forgetfulHandler) TagRPC(context.Context, *stats.RPCTagInfo) context.Context {
	return h.g.Context()
}

func TestLifetimeNativeMessageThroughACallsOwnCodecAbandons(t *testing.T) {
	g := newRig(t).start(handlers{call: echo})
	ctx, scope := g.r.NewScope(t.Context())
	req := filled(0, scope.Alloc(payloadSize))
	_, err := g.Call(ctx, req, grpc.ForceCodecV2(passingCodec{encoding.GetCodecV2("proto")}))
	g.must(err)
	scope.Close()
	g.check("what another codec was given", req)
}
