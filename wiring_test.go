package rebuf_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"log"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/binarylog"
	binlogpb "google.golang.org/grpc/binarylog/grpc_binarylog_v1"
	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/mem"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/rebuf/rebuf"
	"github.com/rebuf/rebuf/internal/testpb"
	"github.com/rebuf/rebuf/internal/testutil"
)

func appendJSON(dst []byte, v any) ([]byte, error) {
	out := bytes.NewBuffer(dst)
	err := json.NewEncoder(out).Encode(v)
	return out.Bytes(), err
}

func TestMain(m *testing.M) {
	encoding.RegisterCodecV2(rebuf.New().AppendCodec("json", appendJSON, json.Unmarshal))
	encoding.RegisterCodec(rawCodec{})
	log.SetOutput(io.Discard) // each scoped Recycler says that it forces its codec
	m.Run()
}

func TestEverySizeAroundAClassBoundary(t *testing.T) {
	g := newRig(t).start(handlers{call: echo})
	for _, class := range g.pool.Stats().Classes {
		for size := class.Size - 1; size <= class.Size+1 && class.Size < 300<<10; size++ {
			ctx, scope := g.r.NewScope(t.Context())
			buf := g.r.NewBuffer(size)
			reply := g.call(ctx, frozenBlob(size, buf))
			buf.Release()
			if g.check("an echo", reply); len(reply.GetData()) != size {
				t.Errorf("sent %d bytes, and got %d", size, len(reply.GetData()))
			}
			scope.Close()
		}
	}
}

func TestScopedCallsMakeNoPayloadGarbage(t *testing.T) {
	testutil.SkipAllocationTest(t)
	const size = 1 << 20
	g := newRig(t).start(handlers{call: echo, chat: echoStream})
	g.pauseCollector()
	req := newBlob(1, size)
	ctx, scope := g.r.NewScope(t.Context())
	defer scope.Close()
	stream := g.chat(ctx)
	for name, roundTrip := range map[string]func(){
		"stream": func() { g.exchange(stream, req) },
		"unary": func() {
			ctx, scope := g.r.NewScope(t.Context())
			defer scope.Close()
			g.call(ctx, req)
		},
	} {
		if allocated := testutil.BytesPerRun(50, roundTrip); allocated > size/10 {
			t.Errorf("%s: %d bytes allocated for each round trip", name, allocated)
		}
	}
}

func TestNilRecyclerIsOff(t *testing.T) {
	g := newRig(t)
	g.r = nil
	g.start(handlers{call: func(ctx context.Context, req *blob) (*blob, error) {
		buf, err := g.r.ReadAll(bytes.NewReader(req.GetData()), 0)
		return &blob{Id: req.GetId(), Data: rebuf.ScopeFrom(ctx).Hold(buf)}, err
	}})
	ctx, scope := g.r.NewScope(t.Context())
	defer scope.Close()
	g.r.Install()
	g.must(errors.Join(g.r.Disable(), g.r.Enable("anything")))
	for chunk, err := range g.r.Chunks(bytes.NewReader(testutil.Pattern(1, payloadSize)), payloadSize) {
		g.must(err)
		g.check("an echo", g.call(ctx, &blob{Id: 1, Data: chunk}))
	}
	done := make(chan struct{})
	g.r.Wrap(nil, func() { close(done) }).Release()
	<-done
	if scope != nil || g.r.Codec() != encoding.GetCodecV2("proto") || !g.r.Stats().Disabled || g.r.AppendCodec("x", appendJSON, json.Unmarshal).Name() != "x" {
		t.Error("a nil Recycler did something")
	}
}

func TestMismatchedWiringOnlyLosesSpeed(t *testing.T) {
	stranger := rebuf.New(rebuf.WithScopes(scopedMethods...))
	for name, codec := range map[string]encoding.CodecV2{"stock": encoding.GetCodecV2("proto"), "another Recycler's": stranger.Codec()} {
		t.Run(name, func(t *testing.T) {
			g := newRig(t)
			g.after = append(g.after, grpc.ForceServerCodecV2(codec))
			g.start(handlers{chat: echoStream, call: func(ctx context.Context, req *blob) (*blob, error) {
				buf := stranger.NewBuffer(payloadSize)
				copy(buf.Bytes(), req.GetData())
				rebuf.ScopeFrom(ctx).Alloc(payloadSize)
				return &blob{Id: req.GetId(), Data: rebuf.ScopeFrom(ctx).Hold(buf)}, nil
			}})
			ctx, scope := stranger.NewScope(t.Context())
			defer scope.Close()
			stream := g.chat(ctx)
			for id := range 3 {
				g.check("mismatched", g.call(ctx, newBlob(id, payloadSize)), g.exchange(stream, newBlob(id, payloadSize)))
			}
		})
	}
}

func contentType(ctx context.Context, req *blob) (*blob, error) {
	return &blob{Id: req.GetId(), Data: req.GetData(), Note: metadata.ValueFromIncomingContext(ctx, "content-type")[0]}, nil
}

func TestContentTypeNeverChanges(t *testing.T) {
	g := newRig(t, rebuf.WithoutCodec()).start(handlers{call: contentType})
	client := newRig(t)
	conn, err := grpc.NewClient(g.conn.Target(), append(client.r.DialOptions(), insecureCredentials)...)
	g.must(err)
	defer conn.Close()
	for _, c := range []struct {
		opt  grpc.CallOption
		want string
	}{
		{grpc.EmptyCallOption{}, "application/grpc"},
		{grpc.CallContentSubtype("proto"), "application/grpc+proto"},
		{grpc.CallContentSubtype("JSON"), "application/grpc+json"},
		{grpc.ForceCodecV2(encoding.GetCodecV2("json")), "application/grpc+json"},
	} {
		reply, err := testpb.NewBlobsClient(conn).Call(t.Context(), newBlob(1, payloadSize), c.opt)
		if g.check(c.want, reply); err != nil || reply.GetNote() != c.want {
			t.Errorf("content type = %q (%v), want %q", reply.GetNote(), err, c.want)
		}
	}
}

func TestOtherSubtypeOnAForcedCodecLogsTheCure(t *testing.T) {
	logged := captureLog(t)
	g := newRig(t).start(handlers{call: echo})
	for _, req := range []*blob{{}, newBlob(1, payloadSize)} {
		if _, err := g.Call(t.Context(), req, grpc.CallContentSubtype("json")); err == nil {
			t.Error("a JSON call succeeded")
		}
	}
	if !bytes.Contains(logged.Bytes(), []byte("call Install")) {
		t.Errorf("the log does not name the cure:\n%s", logged)
	}
}

func TestInstall(t *testing.T) {
	if !inOwnProcess(t) {
		return
	}
	g := newRig(t)
	g.r.Install()
	g.pauseCollector()
	g.before = append(g.before, grpc.StatsHandler(inspector{g}))
	g.start(handlers{call: contentType})
	for _, subtype := range []string{"", "json"} {
		ctx, scope := g.r.NewScope(t.Context())
		reply, err := g.Call(ctx, newBlob(1, payloadSize), grpc.CallContentSubtype(subtype))
		g.must(err)
		g.check("an echo", reply)
		scope.Close()
		g.awaitBorrowed(0)
	}
	if got := g.stats(callMethod); got.LiftedBytes != 2*payloadSize || got.ReferencedBytes != payloadSize {
		t.Errorf("stats = %+v", got)
	}

	idle := g.pool.Stats().IdleBytes
	buf := *mem.DefaultBufferPool().Get(payloadSize)
	if g.pool.Stats().IdleBytes == idle || bytes.IndexByte(buf[:cap(buf)], testutil.Dirt) >= 0 {
		t.Error("the default pool is not ours, or does not clear")
	}
}

func TestTracingTurnsScopesOff(t *testing.T) {
	if !inOwnProcess(t) {
		return
	}
	grpc.EnableTracing = true
	kept := make(chan *blob, 1)
	g := newRig(t).start(handlers{call: func(_ context.Context, req *blob) (*blob, error) {
		kept <- req
		return req, nil
	}})
	ctx, scope := g.r.NewScope(t.Context())
	buf := g.r.NewBuffer(payloadSize)
	req := frozenBlob(1, buf)
	reply, made := g.call(ctx, req), filled(2, scope.Alloc(payloadSize))
	buf.Release()
	scope.Close()
	g.awaitBorrowed(0)
	g.check("what a trace keeps", req, <-kept, reply, made)
}

// A binaryLog checks each message that the server logs.
type binaryLog struct {
	g *rig
	// beforeResponse runs after the response is sent and before it is logged.
	beforeResponse func()
	messages       atomic.Int32
}

func (l *binaryLog) Close() error { return nil }

func (l *binaryLog) Write(entry *binlogpb.GrpcLogEntry) error {
	switch {
	case entry.GetLogger() != binlogpb.GrpcLogEntry_LOGGER_SERVER:
	case entry.GetServerHeader() != nil:
		l.beforeResponse()
	case entry.GetMessage() != nil:
		var b blob
		if err := proto.Unmarshal(entry.GetMessage().GetData(), &b); err != nil {
			l.g.Error(err)
		}
		l.g.check("a logged message", &b)
		l.messages.Add(1)
	}
	return nil
}

func TestBinaryLogging(t *testing.T) {
	const logAll = "GRPC_BINARY_LOG_FILTER=*"
	if !inOwnProcess(t, logAll) {
		runTests(t, "^TestLifetime(Unary|Stream|OneWay|Proxy|Release|Prepared|Wrap|Retry)", logAll)
		return
	}
	g := newRig(t)
	g.pauseCollector()
	ctx, cancel := context.WithCancel(t.Context())
	served := make(chan context.Context, 1)
	// The worst case: compressing frees the pieces early, and the client cancels.
	setups["gzip"](g)
	sink := &binaryLog{g: g, beforeResponse: func() {
		cancel()
		<-(<-served).Done()
		for range 1000 {
			runtime.Gosched()
		}
		testutil.Churn(g.pool)
	}}
	binarylog.SetSink(sink)
	g.start(handlers{call: func(ctx context.Context, req *blob) (*blob, error) {
		served <- ctx
		return req, nil
	}})
	_, _ = g.Call(ctx, newBlob(1, payloadSize)) // the cancellation may lose the race
	g.awaitBorrowed(0)
	if got := sink.messages.Load(); got != 2 {
		t.Errorf("%d messages were logged", got)
	}
}

// A frame is a foreign value, whose codec neither copies on the way out nor in.
type frame struct{ encoded []byte }

type frameCodec struct{}

func (frameCodec) Name() string { return "proto" }

func (frameCodec) Marshal(v any) ([]byte, error) {
	if f, ok := v.(*frame); ok {
		return f.encoded, nil
	}
	return proto.Marshal(v.(proto.Message))
}

func (frameCodec) Unmarshal(data []byte, v any) error {
	if f, ok := v.(*frame); ok {
		f.encoded = data
		return nil
	}
	return proto.Unmarshal(data, v.(proto.Message))
}

// newFrame encodes an intact blob of stallSize bytes in memory from allocate.
func newFrame(allocate func(int) []byte) *frame {
	encoded := protowire.AppendBytes([]byte{2<<3 | 2}, testutil.Pattern(0, stallSize))
	return &frame{append(allocate(len(encoded))[:0], encoded...)}
}

func TestAliasingCodec(t *testing.T) {
	if !inOwnProcess(t) {
		return
	}
	encoding.RegisterCodec(frameCodec{})

	t.Run("keeps its input", func(t *testing.T) {
		g := newRig(t).start(handlers{call: echo})
		ctx, scope := g.r.NewScope(t.Context())
		var reply frame
		g.must(g.conn.Invoke(ctx, callMethod, newBlob(1, payloadSize), &reply))
		scope.Close()
		testutil.Churn(g.pool)
		if want, _ := proto.Marshal(newBlob(1, payloadSize)); !bytes.Equal(reply.encoded, want) || g.r.Stats().Delegated != 1 {
			t.Errorf("the reply changed, or %d messages were delegated", g.r.Stats().Delegated)
		}
	})
	for _, freeze := range []bool{true, false} {
		t.Run("sends a Buffer", func(t *testing.T) {
			g := newRig(t)
			stream, finish := g.stalledUpload(t.Context())
			var buf rebuf.Buffer
			f := newFrame(func(n int) []byte { buf = g.r.NewBuffer(n); return buf.Bytes() })
			if freeze {
				buf.Freeze()
			}
			g.must(stream.SendMsg(f))
			buf.Release()
			finish()
		})
	}
	t.Run("sends borrowed bytes past our codec", func(t *testing.T) {
		g := newRig(t, rebuf.WithoutCodec())
		ctx, scope := g.r.NewScope(t.Context())
		stream, finish := g.stalledUpload(ctx)
		g.must(stream.SendMsg(newFrame(scope.Alloc)))
		scope.Close()
		finish()
	})
}

type rawCodec struct{ frameCodec }

func (rawCodec) Name() string   { return "raw" }
func (rawCodec) String() string { return "raw" }

// A wrappingCodec passes a frame through in a buffer that looks counted.
type wrappingCodec struct{ encoding.CodecV2 }

func (wrappingCodec) Marshal(v any) (mem.BufferSlice, error) {
	return mem.BufferSlice{mem.NewBuffer(&v.(*frame).encoded, mem.NopBufferPool{})}, nil
}

func TestForwardingThroughAPassThroughCodecAbandonsOuterScopes(t *testing.T) {
	g, backend := newRig(t), newRig(t)
	backend.r, backend.pool = g.r, g.pool
	g.start(handlers{chat: func(up chatStream) error {
		ctx, scope := g.r.NewScope(up.Context())
		defer scope.Close()
		down, finish := backend.stalledUpload(ctx, grpc.ForceCodecV2(wrappingCodec{encoding.GetCodecV2("proto")}))
		defer finish()
		first, err := up.Recv()
		if err == nil {
			err = down.SendMsg(&frame{first.GetData()})
		}
		if err == nil {
			_, err = up.Recv()
		}
		testutil.Churn(g.pool)
		return err
	}})
	stream := g.chat(t.Context())
	g.must(stream.Send(&blob{Data: newFrame(func(n int) []byte { return make([]byte, n) }).encoded}))
	g.must(stream.Send(new(blob)))
	g.finish(stream)
}

func TestCallsOwnPassThroughCodecGetsAReference(t *testing.T) {
	for _, opt := range []grpc.CallOption{
		grpc.ForceCodec(frameCodec{}), grpc.CallContentSubtype("raw"),
		grpc.ForceCodecV2(wrappingCodec{encoding.GetCodecV2("proto")}),
		grpc.CallCustomCodec(rawCodec{}), //nolint:staticcheck // deprecated, but still in use
	} {
		g := newRig(t)
		stream, finish := g.stalledUpload(t.Context(), opt)
		encoded := newFrame(func(n int) []byte { return make([]byte, n) }).encoded
		for chunk, err := range g.r.Chunks(bytes.NewReader(encoded), len(encoded)) {
			g.must(errors.Join(err, stream.SendMsg(&frame{chunk})))
		}
		finish()
	}
}

func TestAppendCodec(t *testing.T) {
	g := newRig(t)
	own := testutil.Pattern(1, 40<<10)
	var dirty atomic.Bool
	codec := g.r.AppendCodec("raw", func(dst []byte, v any) ([]byte, error) {
		if slices.Max(dst[:cap(dst)]) > 0 {
			dirty.Store(true)
		}
		switch v := v.(type) {
		case []byte:
			return append(dst, v...), nil
		case *frame:
			return v.encoded, nil
		}
		return nil, errBroken
	}, func(data []byte, v any) error { v.(*frame).encoded = data; return nil })

	var wg sync.WaitGroup
	for _, size := range []int{0, 10, 2000, len(own)} {
		wg.Go(func() {
			for range 20 {
				scratch := bytes.Clone(own[:size])
				for _, v := range []any{scratch, &frame{scratch}} {
					pieces, err := codec.Marshal(v)
					clear(scratch)
					var got frame
					err = errors.Join(err, codec.Unmarshal(pieces, &got))
					pieces.Free()
					testutil.Churn(g.pool)
					if err != nil || !bytes.Equal(got.encoded, own[:size]) || bytes.IndexByte(scratch, testutil.Dirt) >= 0 {
						t.Errorf("%T of %d bytes: corrupt (%v)", v, size, err)
					}
					copy(scratch, own)
				}
			}
		})
	}
	wg.Wait()
	if _, err := codec.Marshal(0); !errors.Is(err, errBroken) || dirty.Load() {
		t.Errorf("error = %v; saw earlier bytes: %v", err, dirty.Load())
	}

	testutil.SkipAllocationTest(t)
	if allocated := testutil.WarmBytesPerRun(50, func() { pieces, _ := codec.Marshal(own); pieces.Free() }); allocated > 256 {
		t.Errorf("%d bytes allocated for each message", allocated)
	}
}

func TestLaterInterceptorMayEditItsOptionsInPlace(t *testing.T) {
	g := newRig(t).start(handlers{call: echo})
	spoil := func(ctx context.Context, method string, req, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, opts ...grpc.CallOption) error {
		if slices.Contains(opts, nil) {
			t.Fatal("a call got the options that an earlier one edited")
		}
		defer clear(opts)
		return invoke(ctx, method, req, reply, conn, opts...)
	}
	conn, err := grpc.NewClient(g.conn.Target(), append(g.r.DialOptions(), insecureCredentials, grpc.WithChainUnaryInterceptor(spoil))...)
	g.must(err)
	defer conn.Close()
	for range 2 {
		_, err := testpb.NewBlobsClient(conn).Call(t.Context(), new(blob))
		g.must(err)
		g.must(conn.Invoke(t.Context(), callMethod, new(blob), new(blob)))
	}
}
