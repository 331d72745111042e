package rebuf_test

import (
	"context"
	"errors"
	"io"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/rebuf/rebuf"
	"github.com/rebuf/rebuf/internal/testpb"
	"github.com/rebuf/rebuf/internal/testutil"
)

// A failure makes a handler end badly. It may cancel the client's context.
type failure func(g *rig, ctx context.Context, cancel context.CancelFunc) error

var failures = map[string]failure{
	"error": func(*rig, context.Context, context.CancelFunc) error { return errBroken },
	"panic": func(*rig, context.Context, context.CancelFunc) error { panic(errBroken) },
	"cancel": func(_ *rig, ctx context.Context, cancel context.CancelFunc) error {
		cancel()
		<-ctx.Done()
		return nil
	},
	"dead connection": func(g *rig, ctx context.Context, _ context.CancelFunc) error {
		g.conn.Close()
		<-ctx.Done()
		return nil
	},
	"Stop": func(g *rig, ctx context.Context, _ context.CancelFunc) error {
		go g.server.Stop()
		<-ctx.Done()
		return nil
	},
}

// A failed handler's goroutines may still be running, so its bytes must stay.
// Yet nothing may leak, and a held Wrap must end.
func TestLifetimeFailedCallIsAbandoned(t *testing.T) {
	for name, fail := range failures {
		for _, method := range []string{callMethod, chatMethod} {
			t.Run(name+method[len(method)-5:], func(t *testing.T) {
				inEachSetup(t, func(g *rig) { testFailedCall(g, method, fail) })
			})
		}
	}
}

func testFailedCall(g *rig, method string, fail failure) {
	ctx, cancel := context.WithCancel(g.Context())
	defer cancel()
	mapped, unmap, unmapped := unmapper(g, payloadSize)
	kept := make(chan *blob, 2)
	handle := func(ctx context.Context, req *blob) (*blob, error) {
		kept <- req
		kept <- filled(2, rebuf.ScopeFrom(ctx).Alloc(payloadSize))
		resp := &blob{Id: 1, Data: rebuf.ScopeFrom(ctx).Hold(g.r.Wrap(mapped.GetData(), unmap))}
		return resp, fail(g, ctx, cancel)
	}
	g.before = append(g.before, recovery...)
	g.start(handlers{call: handle, chat: func(stream chatStream) error {
		req, err := stream.Recv()
		if err == nil {
			_, err = handle(stream.Context(), req)
		}
		return err
	}})
	var err error
	if method == callMethod {
		_, err = g.Call(ctx, newBlob(1, payloadSize))
	} else {
		stream := g.chat(ctx)
		g.must(stream.Send(newBlob(1, payloadSize)))
		_, err = stream.Recv()
	}
	if err == nil || errors.Is(err, io.EOF) {
		g.Fatalf("the call ended with %v", err)
	}
	testutil.CollectUntil(g, "the call's memory is let go", func() bool { return unmapped.Load() == 1 && g.r.Stats().BorrowedBytes == 0 })
	g.check("a failed call's memory", <-kept, <-kept)
	if got := g.stats(method); got.Abandoned.Failed+got.Abandoned.Canceled != 1 {
		g.Errorf("stats = %+v", got)
	}
}

func TestLifetimeDeadline(t *testing.T) {
	kept := make(chan *blob, 20)
	g := newRig(t).start(handlers{call: func(ctx context.Context, req *blob) (*blob, error) {
		if req.GetId() == 1 {
			<-ctx.Done()
			kept <- req
		}
		return req, nil
	}})
	g.call(t.Context(), &blob{})
	// On a slow machine a short deadline can pass before the handler starts.
	for timeout := 20 * time.Millisecond; len(kept) == 0; timeout *= 2 {
		ctx, cancel := context.WithTimeout(t.Context(), timeout)
		_, err := g.Call(ctx, newBlob(1, payloadSize))
		// The response may overtake the client's own timer.
		if cancel(); err != nil && status.Code(err) != codes.DeadlineExceeded {
			t.Fatalf("error = %v", err)
		}
		testutil.Eventually(t, "the handlers return", func() bool {
			got := g.stats(callMethod)
			return got.Calls == got.Recycled+got.Abandoned.Canceled
		})
	}
	g.check("after the deadline", <-kept)
}

// gRPC encodes a cancelled call's response after the scope has been abandoned.
func TestLifetimeHeldWrapOutlastsACancelledCall(t *testing.T) {
	g := newRig(t)
	ctx, cancel := context.WithCancel(t.Context())
	mapped, unmap, unmapped := unmapper(g, payloadSize)
	g.before = append(g.before, grpc.ChainUnaryInterceptor(func(ctx context.Context, req any, _ *grpc.UnaryServerInfo, next grpc.UnaryHandler) (any, error) {
		resp, err := next(ctx, req)
		replaced := &blob{Id: 1, Data: resp.(*blob).GetData()}
		for range 5 {
			runtime.GC()
		}
		g.check("before encoding", replaced)
		return replaced, err
	}))
	g.start(handlers{call: func(ctx context.Context, _ *blob) (*blob, error) {
		data := rebuf.ScopeFrom(ctx).Hold(g.r.Wrap(mapped.GetData(), unmap))
		return &blob{Id: 1, Data: data}, failures["cancel"](g, ctx, cancel)
	}})
	if _, err := g.Call(ctx, &blob{}); status.Code(err) != codes.Canceled {
		t.Errorf("error = %v", err)
	}
	testutil.CollectUntil(t, "the callback runs", func() bool { return unmapped.Load() == 1 })
}

func TestLifetimeCallThatNeverReachesItsScope(t *testing.T) {
	g := newRig(t)
	rejected := make(chan *blob, 1)
	g.before = append(g.before, grpc.ChainUnaryInterceptor(func(_ context.Context, req any, _ *grpc.UnaryServerInfo, _ grpc.UnaryHandler) (any, error) {
		rejected <- req.(*blob)
		return nil, status.Error(codes.PermissionDenied, "no")
	}))
	g.start(handlers{})
	if _, err := g.Call(t.Context(), newBlob(1, payloadSize)); status.Code(err) != codes.PermissionDenied {
		t.Errorf("error = %v", err)
	}
	undecodable := &testpb.Proto3{Maybe: make([]byte, payloadSize), List: [][]byte{{0xff}}} // a Blob with an invalid note
	if err := g.conn.Invoke(t.Context(), callMethod, undecodable, new(wrapperspb.BytesValue)); status.Code(err) != codes.Internal {
		t.Errorf("error = %v", err)
	}
	g.collectBorrowed()
	g.check("a rejected request", <-rejected)
}

func TestLifetimeRunawayHandler(t *testing.T) {
	for _, outside := range []bool{true, false} {
		inEachSetup(t, func(g *rig) {
			expire := make(chan context.CancelFunc, 1)
			timeout := grpc.ChainUnaryInterceptor(timeoutInterceptor(func(ctx context.Context) (context.Context, context.CancelFunc) {
				ctx, cancel := context.WithCancel(ctx)
				expire <- cancel
				return ctx, cancel
			}))
			if outside {
				g.before = append(g.before, timeout)
			} else {
				g.after = append(g.after, timeout)
			}
			answered, finished := make(chan struct{}), make(chan struct{})
			g.start(handlers{call: func(ctx context.Context, req *blob) (*blob, error) {
				defer close(finished)
				early := filled(2, rebuf.ScopeFrom(ctx).Alloc(payloadSize))
				(<-expire)()
				<-answered
				g.check("a runaway handler's memory", req, early, filled(3, rebuf.ScopeFrom(ctx).Alloc(payloadSize)))
				return req, nil
			}})
			if _, err := g.Call(g.Context(), newBlob(1, payloadSize)); status.Code(err) != codes.DeadlineExceeded {
				g.Errorf("error = %v", err)
			}
			close(answered)
			<-finished
		})
	}
}

// The handler returns while its goroutine is in Recv, still using the last chunk.
func TestLifetimeLateRecv(t *testing.T) {
	inEachSetup(t, func(g *rig) {
		// Holding the status back lets the late Recv succeed.
		returned, received := make(chan struct{}), make(chan struct{})
		g.before = append(g.before, grpc.ChainStreamInterceptor(func(srv any, stream grpc.ServerStream, _ *grpc.StreamServerInfo, next grpc.StreamHandler) error {
			err := next(srv, stream)
			close(returned)
			<-received
			return err
		}))
		g.start(handlers{chat: func(stream chatStream) error {
			first, err := stream.Recv()
			go func() {
				defer close(received)
				second, _ := stream.Recv()
				third, _ := stream.Recv()
				g.check("after the handler returned", first, second, third)
			}()
			return err
		}})
		stream := g.chat(g.Context())
		g.must(stream.Send(newBlob(1, payloadSize)))
		<-returned
		g.must(stream.Send(newBlob(2, payloadSize)))
		g.must(stream.Send(newBlob(3, payloadSize)))
		g.finish(stream)
	})
}

func TestLifetimeGracefulStop(t *testing.T) {
	g := newRig(t)
	g.pauseCollector()
	var stopping sync.WaitGroup
	g.start(handlers{call: func(ctx context.Context, req *blob) (*blob, error) {
		state := g.conn.GetState()
		stopping.Go(g.server.GracefulStop)
		g.conn.WaitForStateChange(ctx, state)
		return req, nil
	}})
	g.check("the last reply", g.call(t.Context(), newBlob(1, stallSize)))
	stopping.Wait()
	g.awaitBorrowed(0)
}

func TestFailedReplyIsNotBorrowed(t *testing.T) {
	g := newRig(t).start(handlers{download: func(req *blob, stream downloadStream) error {
		return errors.Join(stream.Send(req), errBroken)
	}})
	ctx, scope := g.r.NewScope(t.Context())
	reply := new(blob)
	if err := g.conn.Invoke(ctx, testpb.Blobs_Download_FullMethodName, newBlob(1, payloadSize), reply); err == nil {
		t.Error("the call succeeded")
	}
	scope.Close()
	g.check("a reply that came with an error", reply)
}

func TestWrapEndsAtReleaseLongAfterAFailedCall(t *testing.T) {
	g := newRig(t)
	var ended, collected atomic.Bool
	file := g.r.Wrap(make([]byte, payloadSize), func() { ended.Store(true) })
	type markKey struct{}
	g.outside(func(ctx context.Context, req any, next grpc.UnaryHandler) (any, error) {
		mark := new(*byte)
		runtime.AddCleanup(mark, func(bool) { collected.Store(true) }, true)
		return next(context.WithValue(ctx, markKey{}, mark), req)
	})
	g.start(handlers{call: func(ctx context.Context, _ *blob) (*blob, error) {
		rebuf.ScopeFrom(ctx).Hold(file.Ref())
		return nil, errBroken
	}})
	_, _ = g.Call(t.Context(), new(blob))
	g.awaitEnded(1)
	testutil.CollectUntil(t, "the failed call has been collected", collected.Load)
	testutil.RunFinalizers(t)
	g.pauseCollector()
	file.Release()
	testutil.Eventually(t, "the callback has run", ended.Load)
}
