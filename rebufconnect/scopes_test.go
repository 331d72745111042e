package rebufconnect_test

import (
	"context"
	"errors"
	"net/http"
	"testing"

	"connectrpc.com/connect/v2"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"github.com/rebuf/rebuf"
	"github.com/rebuf/rebuf/internal/testutil"
)

func TestEveryKindOfCallRecycles(t *testing.T) {
	stopCollector(t)
	everywhere(t, func(g *rig) {
		g.start(echoes)
		g.callEachKind(payloadSize)
		g.settle()
		// These are the messages that expire, on both sides. A stream's last never does.
		for procedure, expired := range map[string]uint64{
			callProcedure: 2, uploadProcedure: 2, downloadProcedure: 2, chatProcedure: 4,
		} {
			stats := g.stats(procedure)
			if stats.Calls != 2 || stats.Recycled != 2 {
				g.Errorf("%s: %+v, want the client's call and the server's recycled", procedure, stats)
			}
			if stats.RecycledBytes/payloadSize != expired {
				g.Errorf("%s recycled %d bytes, want %d payloads", procedure, stats.RecycledBytes, expired)
			}
			if stats.CopiedBytes < 2*payloadSize {
				g.Errorf("%s sent %d bytes, want its messages counted", procedure, stats.CopiedBytes)
			}
		}
	})
}

func TestHTTP1(t *testing.T) {
	g := newRig(t, rebuf.WithMessageScopes(scoped...))
	g.http1 = true
	g.start(echoes)
	g.callEachKind(payloadSize)
	g.settle()
	if recycled := g.stats(callProcedure).Recycled; recycled != 2 {
		t.Errorf("%d calls were recycled, want 2", recycled)
	}
}

func TestSizesAtTheBoundaries(t *testing.T) {
	everywhere(t, func(g *rig) {
		g.start(echoes)
		for _, boundary := range []int{1, 1 << 10, 16 << 10, 256 << 10} {
			for size := boundary - 1; size <= boundary+1; size++ {
				ctx, scope := g.r.NewScope(g.Context())
				sent := newBlob(size, size)
				if !proto.Equal(must(g.Call(ctx, sent)), sent) {
					g.Errorf("%d bytes came back changed", size)
				}
				scope.Close()
			}
		}
	})
}

func TestOldDataDoesNotShow(t *testing.T) {
	everywhere(t, func(g *rig) {
		g.start(echoes)
		full := &blob{Note: "note", Parts: []*blob{newBlob(1, payloadSize), newBlob(2, 10)}}
		for _, sent := range []*blob{full, {Parts: []*blob{{}, {}}}, full, {}} {
			ctx, scope := g.r.NewScope(g.Context())
			if got := must(g.Call(ctx, sent)); !proto.Equal(got, sent) {
				g.Errorf("got %d bytes, want %d", proto.Size(got), proto.Size(sent))
			}
			scope.Close()
		}
	})
}

// A reusingStream receives every message into one struct, and then copies that.
type reusingStream struct {
	connect.ServerStream
	reused *blob
}

func (s reusingStream) Receive(msg any) error {
	err := s.ServerStream.Receive(s.reused)
	proto.Merge(msg.(*blob), s.reused)
	return err
}

func TestEmptyMessageClearsAReusedStruct(t *testing.T) {
	everywhere(t, func(g *rig) {
		request, reply := new(blob), new(blob)
		reusing := around(func(ctx context.Context, stream connect.ServerStream, next handler) error {
			return next(ctx, reusingStream{stream, request})
		})
		g.serverInterceptors = []connect.ServerInterceptor{reusing}
		g.start(echoes)
		for _, procedure := range []string{callProcedure, otherProcedure} {
			for _, sent := range []*blob{newBlob(1, payloadSize), {Id: 2}, {Id: 2}, {}} {
				ctx, scope := g.r.NewScope(g.Context())
				err := g.client.CallUnary(ctx, connect.Spec{Procedure: procedure}, sent, reply)
				if err != nil || !proto.Equal(reply, sent) {
					g.Errorf("got %d bytes and error %v, want %d", proto.Size(reply), err, proto.Size(sent))
				}
				scope.Close()
				g.settle()
			}
		}
	})
}

func TestOnlyNamedProceduresBorrow(t *testing.T) {
	everywhere(t, func(g *rig) {
		grpc.NewServer(g.r.ServerOptions()...).Stop() // whose codec lends to every message of Call's request type
		var request *blob
		g.start(service{call: echo, other: func(ctx context.Context, b *blob) (*blob, error) {
			if rebuf.ScopeFrom(ctx) != nil || rebuf.RecyclerFrom(ctx) != g.r {
				g.Error("want the Recycler, and no scope")
			}
			if borrowed := g.r.Stats().BorrowedBytes; borrowed != 0 {
				g.Errorf("%d bytes are on loan, want none", borrowed)
			}
			request = b
			return b, nil
		}})
		ctx, scope := g.r.NewScope(g.Context())
		reply := must(g.Other(ctx, newBlob(1, payloadSize)))
		scope.Close()
		withoutScope := must(g.Call(g.Context(), newBlob(2, payloadSize)))
		must(g.Call(g.Context(), newBlob(3, payloadSize)))
		g.settle()
		g.check("an unscoped message", request, reply, withoutScope)
	})
}

func TestEmptyAndSharedResponses(t *testing.T) {
	everywhere(t, func(g *rig) {
		shared := new(blob)
		g.start(service{call: func(_ context.Context, b *blob) (*blob, error) {
			g.check("a request", b)
			return shared, nil
		}})
		const calls = 8
		done := make(chan *blob)
		for id := range calls {
			go func() { done <- must(g.Call(g.Context(), newBlob(id, payloadSize))) }()
		}
		for range calls {
			<-done
		}
		g.settle()
		if stats := g.r.Stats(); stats.Methods[callProcedure].Recycled != calls || stats.BorrowedBytes != 0 {
			g.Errorf("%+v with %d bytes on loan, want all recycled", stats.Methods[callProcedure], stats.BorrowedBytes)
		}
	})
}

func TestFailedCallsRecycleNothing(t *testing.T) {
	failures := map[string]struct {
		fail func(ctx context.Context, cancel func()) error
		want rebuf.AbandonStats
	}{
		"error": {
			func(context.Context, func()) error { return errors.New("failed") },
			rebuf.AbandonStats{Failed: 1},
		},
		"panic": {
			func(context.Context, func()) error { panic("recovered") },
			rebuf.AbandonStats{Failed: 1},
		},
		"cancel": {
			func(ctx context.Context, cancel func()) error {
				cancel()
				<-ctx.Done()
				return nil
			},
			rebuf.AbandonStats{Canceled: 1},
		},
		"Abandon": {
			func(ctx context.Context, _ func()) error {
				rebuf.ScopeFrom(ctx).Abandon()
				return nil
			},
			rebuf.AbandonStats{Requested: 1},
		},
	}
	recovering := around(func(ctx context.Context, stream connect.ServerStream, next handler) error {
		defer func() { _ = recover() }()
		return next(ctx, stream)
	})
	for name, failure := range failures {
		t.Run(name, func(t *testing.T) {
			everywhere(t, func(g *rig) {
				ctx, cancel := context.WithCancel(g.Context())
				defer cancel()
				requests := make(chan *blob, 1)
				g.serverInterceptors = []connect.ServerInterceptor{recovering}
				g.start(service{call: func(ctx context.Context, b *blob) (*blob, error) {
					requests <- b
					return b, failure.fail(ctx, cancel)
				}})
				_, _ = g.Call(ctx, newBlob(1, payloadSize))
				g.settle()
				g.check("a request that is still in use", <-requests)
				if got := g.stats(callProcedure).Abandoned; got != failure.want {
					g.Errorf("abandoned %+v, want %+v", got, failure.want)
				}
				testutil.CollectUntil(g, "nothing is on loan", func() bool { return g.r.Stats().BorrowedBytes == 0 })
			})
		})
	}
}

func TestUnansweredCallsAreCounted(t *testing.T) {
	g := newRig(t, rebuf.WithScopes(scoped...))
	g.middleware = func(http.Handler) http.Handler { return http.NotFoundHandler() } // so that only the client counts
	g.start(echoes)
	ctx, scope := g.r.NewScope(t.Context())
	defer scope.Close()
	if _, err := g.Call(ctx, &blob{Note: "\xff"}); err == nil {
		t.Fatal("invalid UTF-8 was sent")
	}
	if stats := g.stats(callProcedure); stats.Abandoned.Failed != 1 {
		t.Errorf("%+v, want the client's call to have failed", stats)
	}
}

func TestDeadConnection(t *testing.T) {
	everywhere(t, func(g *rig) {
		received := make(chan *blob, 1)
		g.start(service{chat: func(_ context.Context, stream chatStream) error {
			return each(stream, func(b *blob) error {
				received <- b
				return nil
			})
		}})
		chat := must(g.Chat(g.Context()))
		defer chat.Close()
		if err := chat.Send(newBlob(1, payloadSize)); err != nil {
			g.Fatal(err)
		}
		last := <-received
		g.http.CloseClientConnections()
		g.settle()
		g.check("a stream's last message", last)
		testutil.CollectUntil(g, "nothing is on loan", func() bool { return g.r.Stats().BorrowedBytes == 0 })
	})
}

func TestKillSwitch(t *testing.T) {
	for name, procedures := range map[string][]string{"all": nil, "one": {uploadProcedure}} {
		t.Run(name, func(t *testing.T) {
			everywhere(t, func(g *rig) {
				var kept []*blob
				g.start(service{upload: func(_ context.Context, stream uploadStream) (*blob, error) {
					return new(blob), each(stream, func(b *blob) error {
						kept = append(kept, b)
						return g.r.Disable(procedures...) // in the first call, that is in mid-stream
					})
				}})
				must(g.upload(g.Context(), 3))
				must(g.upload(g.Context(), 3))
				g.settle()
				g.check("a message", kept...)
				if stats := g.stats(uploadProcedure); stats.Abandoned.Disabled != 2 || stats.RecycledBytes != 0 {
					g.Errorf("%+v, want both calls disabled", stats)
				}
			})
		})
	}
}

func TestEchoAllocatesLittle(t *testing.T) {
	testutil.SkipAllocationTest(t)
	const size = 1 << 20
	sent := newBlob(1, size)
	measure := func(g *rig) int {
		g.start(echoes)
		return testutil.BytesPerRun(50, func() {
			ctx, scope := g.r.NewScope(t.Context())
			defer scope.Close()
			must(g.Call(ctx, sent))
		})
	}
	stock, ours := measure(&rig{T: t}), measure(newRig(t, rebuf.WithScopes(scoped...)))
	if ours > stock/10 {
		t.Errorf("an echo allocates %d bytes, want under a tenth of stock's %d", ours, stock)
	}
}
