package rebuf_test

import (
	"bytes"
	"context"
	"errors"
	"runtime"
	"runtime/debug"
	"sync"
	"testing"

	"github.com/rebuf/rebuf"
	"github.com/rebuf/rebuf/internal/idle"
	"github.com/rebuf/rebuf/internal/testpb"
	"github.com/rebuf/rebuf/internal/testutil"
	"github.com/rebuf/rebuf/pool"
)

// Other tests pause the collector to make recycling certain. These keep it busy, as a small heap does.

const (
	busySize = 256 << 10
	// A collection starts beside every so many operations.
	busyPeriod = 8
)

// garbageWhileBusy returns the bytes that the process allocates for each byte of one busySize operation.
func garbageWhileBusy(operate func()) float64 {
	var collector sync.WaitGroup
	defer collector.Wait()
	count := 0
	return float64(testutil.BytesPerRun(25*busyPeriod, func() {
		count++
		if count%busyPeriod == 0 {
			collector.Wait()
			collector.Go(runtime.GC)
		}
		operate()
	})) / busySize
}

// A busyRig checks messages without allocating, so that all the garbage is rebuf's and gRPC's.
type busyRig struct {
	*rig
	source []byte
	sent   int64
}

func newBusyRig(t *testing.T, opts ...rebuf.Option) *busyRig {
	p, _ := pool.New()
	r := rebuf.New(append(opts, rebuf.WithPool(p), rebuf.WithForcedCodec())...)
	return &busyRig{rig: &rig{T: t, r: r, pool: p}, source: testutil.Pattern(1, 2*busySize)}
}

// content differs for each id, so memory that still holds an earlier message does not pass.
func (g *busyRig) content(id int64) []byte { return g.source[id:][:busySize] }

func (g *busyRig) next() *blob {
	g.sent++
	return &blob{Id: g.sent, Data: g.content(g.sent)}
}

func (g *busyRig) verify(b *blob) {
	rest, found := bytes.CutPrefix(g.content(b.GetId()), b.GetData())
	for _, part := range b.GetParts() {
		if found {
			rest, found = bytes.CutPrefix(rest, part.GetData())
		}
	}
	if !found || len(rest) > 0 {
		g.Errorf("message %d is corrupt", b.GetId())
	}
}

func (g *busyRig) acknowledge(_ context.Context, request *blob) (*blob, error) {
	g.verify(request)
	return new(blob), nil
}

// callInScope makes a call whose reply is verified while it is borrowed.
func (g *busyRig) callInScope(request *blob) {
	ctx, scope := g.r.NewScope(g.Context())
	defer scope.Close()
	g.verify(g.call(ctx, request))
}

func (g *busyRig) startUpload(compose func() (_ *blob, sent func())) func() {
	received := make(chan struct{})
	g.start(handlers{upload: func(stream uploadStream) error {
		err := each(stream, func(b *blob) error {
			g.verify(b)
			received <- struct{}{}
			return nil
		})
		return errors.Join(err, stream.SendAndClose(new(blob)))
	}})
	stream, err := g.Upload(g.Context())
	g.must(err)
	return func() {
		message, sent := compose()
		g.must(stream.Send(message))
		sent()
		<-received
	}
}

const busyPartSize = 512

// splitInto spreads the message's data over parts.
func splitInto(b *blob, parts []*blob) *blob {
	for i, part := range parts {
		part.Data = b.GetData()[i*busyPartSize:][:busyPartSize]
	}
	b.Data, b.Parts = nil, parts
	return b
}

func TestRecyclingWithTheCollectorBusy(t *testing.T) {
	const uploadMethod = testpb.Blobs_Upload_FullMethodName
	payloads := rebuf.WithScopes(callMethod, chatMethod, uploadMethod)
	for name, test := range map[string]struct {
		option rebuf.Option
		// atMost bounds the garbage for each byte. Each copy that is not recycled adds 1.
		atMost float64
		start  func(*busyRig) (operate func())
	}{
		"frames and encodings": {rebuf.WithReclaim(0), 1.5, func(g *busyRig) func() {
			g.start(handlers{call: g.acknowledge})
			return func() { g.call(g.Context(), g.next()) }
		}},
		"unary payloads": {payloads, 0.4, func(g *busyRig) func() {
			g.start(handlers{call: echo})
			return func() { g.callInScope(g.next()) }
		}},
		"an upload": {payloads, 0.4, func(g *busyRig) func() {
			return g.startUpload(func() (*blob, func()) { return g.next(), func() {} })
		}},
		"a client's stream": {payloads, 0.7, func(g *busyRig) func() {
			g.start(handlers{chat: echoStream})
			ctx, scope := g.r.NewScope(g.Context())
			g.Cleanup(scope.Close)
			stream := g.chat(ctx)
			return func() { g.verify(g.exchange(stream, g.next())) }
		}},
		"Buffers": {payloads, 0.4, func(g *busyRig) func() {
			return g.startUpload(func() (*blob, func()) {
				message, buf := g.next(), g.r.NewBuffer(busySize)
				copy(buf.Bytes(), message.GetData())
				message.Data = buf.Freeze()
				return message, buf.Release
			})
		}},
		"Alloc": {payloads, 0.4, func(g *busyRig) func() {
			g.start(handlers{call: func(ctx context.Context, request *blob) (*blob, error) {
				data := rebuf.ScopeFrom(ctx).Alloc(busySize)
				copy(data, g.content(request.GetId()))
				return &blob{Id: request.GetId(), Data: data}, nil
			}})
			return func() { g.callInScope(&blob{Id: g.next().GetId()}) }
		}},
		"whole messages": {rebuf.WithMessageScopes(callMethod), 0.4, func(g *busyRig) func() {
			g.start(handlers{call: echo})
			parts := make([]*blob, busySize/busyPartSize)
			for i := range parts {
				parts[i] = new(blob)
			}
			return func() { g.callInScope(splitInto(g.next(), parts)) }
		}},
		"building in a scope": {payloads, 0.4, func(g *busyRig) func() {
			return func() {
				_, scope := g.r.NewScope(g.Context())
				defer scope.Close()
				parts := rebuf.MakeIn[*blob](scope, busySize/busyPartSize)
				for i := range parts {
					parts[i] = rebuf.NewIn[blob](scope)
				}
				g.verify(rebuf.CloneIn(scope, splitInto(g.next(), parts)))
			}
		}},
		"reuse through the collector": {rebuf.WithReclaim(32 << 20), 0.8, func(g *busyRig) func() {
			g.start(handlers{call: g.acknowledge})
			return func() { g.call(g.Context(), g.next()) }
		}},
	} {
		t.Run(name, func(t *testing.T) {
			garbage := garbageWhileBusy(test.start(newBusyRig(t, test.option)))
			t.Logf("%.3f bytes of garbage for each byte", garbage)
			if garbage > test.atMost && !testutil.Race {
				t.Errorf("want at most %.1f", test.atMost)
			}
		})
	}
}

// A stream spends most of its time waiting for the next message, so that is where collections find it.
func TestCollectionsTakeNothingFromABusyStream(t *testing.T) {
	const method, messages = testpb.Blobs_Upload_FullMethodName, 60
	g := newBusyRig(t, rebuf.WithScopes(method))
	upload := g.startUpload(func() (*blob, func()) { return g.next(), func() {} })
	for i := range messages {
		upload()
		if i%2 == 1 {
			testutil.RunFinalizers(t)
		}
	}
	if got := g.stats(method).RecycledBytes / busySize; got < messages*3/4 {
		t.Errorf("%d of %d messages were recycled", got, messages)
	}
}

func TestEndedStreamsInOneScopePinLittle(t *testing.T) {
	testutil.Alone(t, func(t *testing.T) {
		defer debug.SetGCPercent(debug.SetGCPercent(-1))
		g := newBusyRig(t, rebuf.WithScopes(testpb.Blobs_Download_FullMethodName))
		g.start(handlers{download: func(_ *blob, stream downloadStream) error {
			return errors.Join(stream.Send(&blob{Data: g.content(0)}), stream.Send(&blob{Data: g.content(0)}))
		}})
		ctx, scope := g.r.NewScope(g.Context())
		defer scope.Close()
		for range 400 { // whose last messages come to 100 MiB
			stream, err := g.Download(ctx, new(blob))
			g.must(err)
			g.must(each(stream, func(*blob) error { return nil }))
		}
		runtime.GC()
		if live := idle.ReadMetric("/gc/heap/live:bytes"); live > 50<<20 {
			t.Errorf("%d MiB outlast one collection", live>>20)
		}
	})
}
