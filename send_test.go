package rebuf_test

import (
	"bytes"
	"context"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/rebuf/rebuf"
	"github.com/rebuf/rebuf/internal/testpb"
	"github.com/rebuf/rebuf/internal/testutil"
)

// stalledUpload opens a stream that the server does not read until finish, which
// reports whether what arrived was intact.
func (g *rig) stalledUpload(ctx context.Context, opts ...grpc.CallOption) (_ testpb.Blobs_UploadClient, finish func()) {
	resume := make(chan struct{})
	g.start(handlers{upload: func(stream uploadStream) error {
		select {
		case <-resume:
		case <-stream.Context().Done():
		}
		var bytes int
		if err := each(stream, func(b *blob) error {
			g.check("an upload", b)
			bytes += len(b.GetData())
			return nil
		}); err != nil {
			return err
		}
		return stream.SendAndClose(&blob{Id: int64(bytes)})
	}})
	stream, err := g.Upload(ctx, opts...)
	g.must(err)
	return stream, func() {
		g.Helper()
		testutil.Churn(g.pool)
		close(resume)
		if reply, err := stream.CloseAndRecv(); err != nil || reply.GetId() != stallSize {
			g.Errorf("the server got %d bytes (%v)", reply.GetId(), err)
		}
	}
}

func frozenBlob(id int, buf rebuf.Buffer) *blob {
	b := filled(id, buf.Bytes())
	buf.Freeze()
	return b
}

func TestLifetimeReleaseWhileSending(t *testing.T) {
	inEachSetup(t, func(g *rig) {
		stream, finish := g.stalledUpload(g.Context())
		buf := g.r.NewBuffer(stallSize)
		g.must(stream.Send(frozenBlob(1, buf)))
		buf.Release()
		testutil.WantPanic(g, "already released", buf.Release)
		// ServeHTTP may read ahead of its handler, and so not stall. A compressed message is held
		// for a retry.
		if g.r.Stats().BorrowedBytes != stallSize && !g.http {
			g.Error("gRPC holds no reference")
		}
		finish()
		g.collectBorrowed()
	})
}

func TestLifetimeRefillAfterSend(t *testing.T) {
	for name, allocate := range map[string]func(*rig, *rebuf.Scope) []byte{
		"make":  func(*rig, *rebuf.Scope) []byte { return make([]byte, stallSize) },
		"Bytes": func(g *rig, _ *rebuf.Scope) []byte { return g.r.NewBuffer(stallSize).Bytes() },
		"Alloc": func(_ *rig, scope *rebuf.Scope) []byte { return scope.Alloc(stallSize) },
		"thawed": func(g *rig, _ *rebuf.Scope) []byte {
			earlier := g.r.NewBuffer(stallSize)
			earlier.Freeze()
			earlier.Release()
			return g.r.NewBuffer(stallSize).Bytes()
		},
	} {
		t.Run(name, func(t *testing.T) {
			inEachSetup(t, func(g *rig) {
				bystander := g.r.NewBuffer(stallSize)
				bystander.Freeze()
				defer bystander.Release()
				ctx, scope := g.r.NewScope(g.Context())
				defer scope.Close()
				stream, finish := g.stalledUpload(ctx)
				data := allocate(g, scope)
				g.must(stream.Send(filled(1, data)))
				clear(data)
				finish()
			})
		})
	}
}

// unmapper returns memory to wrap, and a callback that destroys it.
func unmapper(g *rig, size int) (b *blob, unmap func(), calls *atomic.Int32) {
	b, calls = newBlob(1, size), new(atomic.Int32)
	return b, func() {
		stack := make([]byte, 4096)
		if stack = stack[:runtime.Stack(stack, false)]; bytes.Contains(stack, []byte("google.golang.org/grpc")) {
			g.Errorf("the callback ran under gRPC:\n%s", stack)
		}
		clear(b.GetData())
		calls.Add(1)
	}, calls
}

func TestLifetimeWrapEndsAfterTheLastUse(t *testing.T) {
	inEachSetup(t, func(g *rig) {
		stream, finish := g.stalledUpload(g.Context())
		b, unmap, calls := unmapper(g, stallSize)
		buf := g.r.Wrap(b.GetData(), unmap)
		g.must(stream.Send(b))
		buf.Release()
		finish()
		testutil.Eventually(g, "the callback runs", func() bool { return calls.Load() == 1 })
	})
}

func TestLifetimeWrapEndsWhenTheCallDies(t *testing.T) {
	for name, kill := range map[string]func(*rig, context.CancelFunc){
		"cancel": func(_ *rig, cancel context.CancelFunc) { cancel() },
		"Close":  func(g *rig, _ context.CancelFunc) { g.conn.Close() },
		"Stop":   func(g *rig, _ context.CancelFunc) { g.server.Stop() },
	} {
		t.Run(name, func(t *testing.T) {
			g := newRig(t)
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			b, unmap, calls := unmapper(g, stallSize)
			buf := g.r.Wrap(b.GetData(), unmap)
			stream, _ := g.stalledUpload(ctx)
			g.must(stream.Send(b))
			buf.Release()
			kill(g, cancel)
			if err := stream.RecvMsg(new(blob)); err == nil {
				t.Error("the call succeeded")
			}
			cancel()
			testutil.CollectUntil(t, "the callback runs", func() bool { return calls.Load() == 1 })
			runtime.KeepAlive(buf) // a stale handle must not delay it
		})
	}
}

func TestMemoryWrappedTwiceIsCopied(t *testing.T) {
	g := newRig(t)
	stream, finish := g.stalledUpload(t.Context())
	b, unmap, calls := unmapper(g, stallSize)
	earlier, mine, later := g.r.Wrap(b.GetData(), nil), g.r.Wrap(b.GetData(), unmap), g.r.Wrap(b.GetData(), nil)
	g.must(stream.Send(b))
	earlier.Release()
	mine.Release()
	later.Release()
	testutil.Eventually(t, "the callback runs", func() bool { return calls.Load() == 1 })
	finish()
}

func TestLifetimeRetryReplaysTheSameBytes(t *testing.T) {
	g := newRig(t)
	g.dial = retryPolicy
	var attempts atomic.Int32
	released := make(chan struct{})
	g.start(handlers{upload: func(stream uploadStream) error {
		<-released
		b, err := stream.Recv()
		if g.check("an attempt", b); err != nil || attempts.Add(1) < 3 {
			return status.Error(codes.Aborted, "again")
		}
		return stream.SendAndClose(&blob{})
	}})
	stream, err := g.Upload(t.Context())
	g.must(err)
	b, unmap, calls := unmapper(g, payloadSize)
	buf := g.r.Wrap(b.GetData(), unmap)
	g.must(stream.Send(b))
	buf.Release()
	close(released)
	if _, err := stream.CloseAndRecv(); err != nil || attempts.Load() != 3 {
		t.Errorf("%d attempts: %v", attempts.Load(), err)
	}
	testutil.Eventually(t, "the callback runs", func() bool { return calls.Load() == 1 })
}

func TestLifetimePreparedMessage(t *testing.T) {
	inEachSetup(t, func(g *rig) {
		g.pauseCollector()
		g.start(handlers{download: func(_ *blob, stream downloadStream) error {
			var frozen, borrowed grpc.PreparedMsg
			buf := g.r.NewBuffer(payloadSize)
			g.must(frozen.Encode(stream, frozenBlob(1, buf)))
			buf.Release()
			g.must(borrowed.Encode(stream, filled(2, rebuf.ScopeFrom(stream.Context()).Alloc(payloadSize))))
			testutil.Churn(g.pool)
			g.must(stream.SendMsg(&frozen))
			return stream.SendMsg(&borrowed)
		}})
		stream, err := g.Download(g.Context(), &blob{})
		g.must(err)
		var got []*blob
		g.must(each(stream, func(b *blob) error { got = append(got, b); return nil }))
		if g.check("prepared", got...); len(got) != 2 || g.stats(testpb.Blobs_Download_FullMethodName).Recycled != 1 {
			g.Errorf("%d messages, and %+v", len(got), g.stats(testpb.Blobs_Download_FullMethodName))
		}
	})
}

func TestLifetimeOwnMemoryStaysOutOfThePool(t *testing.T) {
	inEachSetup(t, func(g *rig) {
		g.pauseCollector()
		own, wrapped, target := newBlob(1, 40<<10), newBlob(2, 40<<10), newBlob(3, 40<<10)
		g.start(handlers{call: func(ctx context.Context, req *blob) (*blob, error) {
			req.Id, req.Data = own.GetId(), own.GetData()
			return &blob{Id: 2, Data: rebuf.ScopeFrom(ctx).Hold(g.r.Wrap(wrapped.GetData(), nil))}, nil
		}})
		ctx, scope := g.r.NewScope(g.Context())
		reply := &blob{Id: 3, Data: target.GetData()}
		g.must(g.conn.Invoke(ctx, callMethod, own, reply))
		g.check("the reply", reply)
		scope.Close()
		g.awaitBorrowed(0)
		g.check("the program's memory", own, wrapped, target)
	})
}

func TestOversizeMessageReleasesItsReference(t *testing.T) {
	g := newRig(t).start(handlers{call: echo})
	g.pauseCollector()
	buf := g.r.NewBuffer(payloadSize)
	_, err := g.Call(t.Context(), frozenBlob(1, buf), grpc.MaxCallSendMsgSize(100))
	if buf.Release(); err == nil || !strings.Contains(err.Error(), "larger than max") {
		t.Errorf("error = %v", err)
	}
	g.awaitBorrowed(0)
}
