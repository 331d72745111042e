package rebuf_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/mem"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/rebuf/rebuf"
	"github.com/rebuf/rebuf/internal/testpb"
	"github.com/rebuf/rebuf/internal/testutil"
	"github.com/rebuf/rebuf/rebufproto"
)

// These tests are about what the defaults, and the kill switch, must not change.

func TestWrappedOptionThatChoosesNothingKeepsRebufsCodec(t *testing.T) {
	g := newRig(t).start(handlers{call: echo})
	ctx, scope := g.r.NewScope(t.Context())
	defer scope.Close()
	_, err := g.Call(ctx, newBlob(1, payloadSize), &embeddedOption{grpc.WaitForReady(true)}, hiddenOption{grpc.EmptyCallOption{}})
	if got := g.stats(callMethod); err != nil || got.LiftedBytes != 2*payloadSize {
		t.Errorf("stats = %+v (%v), want the request and the reply borrowed", got, err)
	}
}

func TestBadMessageGetsStocksStatus(t *testing.T) {
	logged := captureLog(t)
	statusFrom := func(g *rig) string {
		g.start(handlers{call: echo})
		badNote := &testpb.Proto3{Maybe: make([]byte, payloadSize), List: [][]byte{{0xff}}}
		return status.Convert(g.conn.Invoke(t.Context(), callMethod, badNote, new(blob))).String()
	}
	want, r := statusFrom(&rig{T: t}), newRig(t)
	for range 2 {
		if got := statusFrom(r.sibling()); got != want {
			t.Errorf("the caller is told %q, where stock says %q", got, want)
		}
	}
	for _, hint := range []string{"could not decode", "the options force"} {
		if count := strings.Count(logged.String(), hint); count != 1 {
			t.Errorf("%q was logged %d times, want once:\n%s", hint, count, logged)
		}
	}
}

// The sender has one region, and refills it when the Wrap's callback says that it is free.
func TestSenderThatWaitsForItsWrapDoesNotStall(t *testing.T) {
	for _, size := range []int{20 << 10, 100 << 10, 300 << 10} {
		for _, opts := range [][]grpc.CallOption{nil, {&embeddedOption{grpc.MaxRetryRPCBufferSize(1 << 20)}}} {
			g := newRig(t)
			g.start(handlers{upload: func(stream uploadStream) error {
				g.must(each(stream, func(b *blob) error { g.check("an upload", b); return nil }))
				return stream.SendAndClose(new(blob))
			}})
			stream, err := g.Upload(t.Context(), opts...)
			g.must(err)
			region := make([]byte, size)
			for id := range 16 {
				var free atomic.Bool
				b := filled(id, region)
				buf := g.r.Wrap(region, func() { free.Store(true) })
				g.must(stream.Send(b))
				buf.Release()
				testutil.Eventually(t, "the region is free", free.Load)
			}
			_, err = stream.CloseAndRecv()
			g.must(err)
		}
	}
}

func TestWrapIsCopiedOnlyWhileItMightBeKeptForARetry(t *testing.T) {
	g := newRig(t)
	stream, finish := g.stalledUpload(t.Context())
	b, unmap, calls := unmapper(g, stallSize)
	buf := g.r.Wrap(b.GetData(), unmap)
	g.must(stream.Send(b))
	buf.Release()
	testutil.RunFinalizers(t) // time enough for a callback
	if calls.Load() != 0 {
		t.Error("a message larger than the retry buffer was copied")
	}
	finish()
}

// An opaqueReader shows nothing of its source but Read.
type opaqueReader struct{ io.Reader }

func drain(t *testing.T, r *rebuf.Recycler, source []byte, size int) {
	t.Helper()
	rest := source
	for chunk, err := range r.Chunks(opaqueReader{bytes.NewReader(source)}, size) {
		if err != nil || len(chunk) != min(size, len(rest)) || !bytes.HasPrefix(rest, chunk) {
			t.Fatalf("a chunk of %d bytes is wrong, with %d to go (%v)", len(chunk), len(rest), err)
		}
		rest = rest[len(chunk):]
	}
	if len(rest) > 0 {
		t.Fatalf("%d bytes were lost", len(rest))
	}
}

func TestChunksCostWhatALoopWouldWhileOff(t *testing.T) {
	const size = 1 << 20
	off := rebuf.New()
	if err := off.Disable(); err != nil {
		t.Fatal(err)
	}
	source := testutil.Pattern(1, 16*size+5)
	for _, r := range []*rebuf.Recycler{off, nil} {
		if allocated := testutil.BytesPerRun(2, func() { drain(t, r, source, size) }); allocated > size+size/20 {
			t.Errorf("%d bytes allocated, where a loop over one buffer takes %d", allocated, size)
		}
	}
}

func TestChunksThatAPassThroughCodecHoldsAreNotReusedWhileOff(t *testing.T) {
	g := newRig(t)
	g.must(g.r.Disable())
	stream, finish := g.stalledUpload(t.Context(), grpc.ForceCodec(frameCodec{}))
	encoded := newFrame(func(n int) []byte { return make([]byte, n) }).encoded
	first := true
	for chunk, err := range g.r.Chunks(io.MultiReader(bytes.NewReader(encoded), bytes.NewReader(make([]byte, len(encoded)))), len(encoded)) {
		if first {
			g.must(errors.Join(err, stream.SendMsg(&frame{chunk})))
		}
		first = false
	}
	finish()
}

// The switch is off when the bytes are sent, and on again when they are released.
func TestLifetimeMemoryFromBeforeTheSwitchIsNeverRecycled(t *testing.T) {
	if !inOwnProcess(t) { // so that no other Recycler has lent
		return
	}
	g := newRig(t)
	stream, finish := g.stalledUpload(t.Context(), grpc.ForceCodec(frameCodec{}))
	var buf rebuf.Buffer
	f := newFrame(func(n int) []byte { buf = g.r.NewBuffer(n); return buf.Bytes() })
	g.must(errors.Join(g.r.Disable(), stream.SendMsg(f), g.r.Enable()))
	buf.Release()
	finish()
}

func TestShortSourceCostsLittleWhateverTheChunkSize(t *testing.T) {
	for _, length := range []int{0, 4 << 10, 8 << 10, 100 << 10} {
		source := testutil.Pattern(1, length)
		allocated := testutil.BytesPerRun(1, func() { drain(t, newRig(t).r, source, 32<<20) })
		empty := testutil.BytesPerRun(1, func() { newRig(t) })
		if allocated-empty > 10*length+32<<10 {
			t.Errorf("%d bytes allocated for a source of %d", allocated-empty, length)
		}
	}
}

func TestSmallContentsLeaveLargeBuffers(t *testing.T) {
	const large, small = 4 << 20, 20 << 10
	g := newRig(t)
	idleBytes := func() int { return g.pool.Stats().IdleBytes }
	wantLargeIdle := func(path string) {
		t.Helper()
		if idleBytes() < large {
			t.Errorf("%s: %d bytes keep a buffer of %d", path, small, large)
		}
	}

	const hinted = 1 << 20 // the most that ReadAll reserves for a hint
	buf, err := g.r.ReadAll(readerFunc(bytes.NewReader(make([]byte, small)).Read), hinted-1)
	g.must(err)
	if idleBytes() < hinted {
		t.Errorf("ReadAll: %d bytes keep a buffer of %d", small, hinted)
	}
	buf.Release()

	for chunk, err := range g.r.Chunks(bytes.NewReader(make([]byte, large+small)), large) {
		g.must(err)
		if len(chunk) == small {
			wantLargeIdle("the last chunk")
		}
	}

	codec := g.r.AppendCodec("raw", func(dst []byte, v any) ([]byte, error) { return append(dst, v.([]byte)...), nil },
		func([]byte, any) error { return nil })
	var waiting []mem.BufferSlice
	for _, size := range []int{large, small, small, small} {
		pieces, err := codec.Marshal(make([]byte, size))
		g.must(err)
		waiting = append(waiting, pieces)
	}
	before := idleBytes()
	for _, pieces := range waiting[1:] {
		pieces.Free()
	}
	if freed := idleBytes() - before; freed > 3*2*small {
		t.Errorf("AppendCodec: three messages of %d bytes kept %d", small, freed)
	}

	g.start(handlers{call: func(ctx context.Context, _ *blob) (*blob, error) {
		return filled(1, rebuf.ScopeFrom(ctx).Alloc(large)[:small]), nil
	}}).call(t.Context(), new(blob))
	if got := g.stats(callMethod); got.ReferencedBytes != 0 {
		t.Errorf("a short response: stats = %+v, want it copied out of its large Alloc", got)
	}
}

func burst(r *rebuf.Recycler, mebibytes int) {
	buffers := make([]rebuf.Buffer, mebibytes)
	for i := range buffers {
		buffers[i] = r.NewDirtyBuffer(1 << 20)
	}
	for _, buf := range buffers {
		buf.Release()
	}
}

func TestRecyclersShareTheMemoryLimitAsItIsNow(t *testing.T) {
	testutil.Alone(t, func(t *testing.T) {
		const limit = 256 << 20
		var recyclers []*rebuf.Recycler
		for range 6 {
			r := rebuf.New(rebuf.WithScopes(callMethod))
			burst(r, 30)
			recyclers = append(recyclers, r)
		}
		debug.SetMemoryLimit(limit)
		testutil.CollectUntil(t, "idle memory has gone", func() bool { return testutil.LiveHeap() < limit/8 })
		if got := recyclers[0].Stats().Pool.MaxIdleBytes; got != limit/8 {
			t.Errorf("the pool's cap is %d, want %d", got, limit/8)
		}
	})
}

func TestReclaimLimitIsTheOneInForce(t *testing.T) {
	testutil.Alone(t, func(t *testing.T) {
		first, second := rebuf.New(), rebuf.New()
		small := first.Stats().Reclaim.BudgetBytes
		ballast := make([]byte, 100<<20)
		runtime.GC()
		large := first.Stats().Reclaim.BudgetBytes
		if small > 8<<20 || large < 32<<20 || large > 64<<20 {
			t.Errorf("the budget is %d on an empty heap and %d with 100 MiB live, want a fifth of each goal", small, large)
		}
		debug.SetGCPercent(100)
		var kept [][]byte
		for range 40 {
			kept = append(kept, first.Make(1<<20), second.Make(1<<20))
		}
		if armed := first.Stats().Reclaim.ArmedBytes + second.Stats().Reclaim.ArmedBytes; armed > large {
			t.Errorf("two Recyclers have %d bytes armed, want them to share %d", armed, large)
		}
		runtime.KeepAlive(kept)
		runtime.KeepAlive(ballast)
	})
}

// The collector doubles whatever outlasts a collection.
func TestDefaultPoolKeepsLittleAcrossCollections(t *testing.T) {
	testutil.Alone(t, func(t *testing.T) {
		defer debug.SetGCPercent(debug.SetGCPercent(-1))
		r := rebuf.New()
		burst(r, 100)
		if allocated := testutil.BytesPerRun(1, func() { burst(r, 100) }); allocated > 1<<20 {
			t.Errorf("a second burst allocated %d bytes, want it to reuse the first's", allocated)
		}
		if live := testutil.LiveHeap(); live > 16<<20 {
			t.Errorf("%d bytes outlast a collection", live)
		}
		runtime.KeepAlive(r)
	})
}

func TestIdleRecyclersDoNotInflateEachOther(t *testing.T) {
	testutil.SkipAllocationTest(t)
	testutil.Alone(t, func(t *testing.T) {
		recyclers := make([]*rebuf.Recycler, 8)
		for round := range 3 * len(recyclers) {
			r := &recyclers[round%len(recyclers)]
			if *r == nil {
				*r = rebuf.New()
			}
			burst(*r, 64)
			runtime.GC()
		}
		if live, want := testutil.LiveHeap(), (12*len(recyclers)+8)<<20; live > want {
			t.Errorf("%d MiB is live, want at most %d", live>>20, want>>20)
		}
		runtime.KeepAlive(recyclers)
	})
}

// A second finalizer on one allocation is a fatal error.
func TestProgramMaySetFinalizersOnWhatItReceives(t *testing.T) {
	if !inOwnProcess(t) {
		return
	}
	r := rebuf.New()
	r.Install()
	g := (&rig{T: t, r: r}).start(handlers{call: echo})
	var finalized atomic.Int32
	for range 10 {
		req := newBlob(1, payloadSize)
		req.Parts = slices.Repeat([]*blob{newBlob(2, 64)}, 50)
		reply := g.call(t.Context(), req)
		for _, b := range append(reply.GetParts(), reply) {
			runtime.SetFinalizer(b, func(*blob) { finalized.Add(1) })
			runtime.SetFinalizer(&b.Data[0], func(*byte) { finalized.Add(1) })
		}
	}
	g.call(t.Context(), new(blob))
	testutil.CollectUntil(t, "every finalizer has run", func() bool { return finalized.Load() == 10*51*2 })
}

// A publicBlob is defined on a generated type, and hides its note.
type publicBlob testpb.Blob

func (p *publicBlob) ProtoReflect() protoreflect.Message { return (&blob{Id: p.Id}).ProtoReflect() }

func TestDefinedTypeIsEncodedByItsOwnReflection(t *testing.T) {
	g := newRig(t).start(handlers{call: echo})
	var reply blob
	g.must(g.conn.Invoke(t.Context(), callMethod, &publicBlob{Id: 7, Note: "secret"}, &reply))
	encoded, err := rebufproto.Marshal(&publicBlob{Id: 7, Note: "secret"})
	if reply.GetId() != 7 || reply.GetNote() != "" || err != nil || bytes.Contains(encoded, []byte("secret")) {
		t.Errorf("the server got %v, and rebufproto made %q (%v)", &reply, encoded, err)
	}
}
