package rebuf_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/encoding/gzip"
	"google.golang.org/grpc/mem"
	"google.golang.org/grpc/stats"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/rebuf/rebuf"
	"github.com/rebuf/rebuf/internal/testpb"
	"github.com/rebuf/rebuf/internal/testutil"
)

// These tests are about code that reads a message again after the program has let it go.

// sources are the ways to get a message whose memory expires at a time of the program's choosing.
var sources = map[string]func(g *rig, size int) (_ *blob, expire func()){
	"a frozen Buffer": func(g *rig, size int) (*blob, func()) {
		buf := g.r.NewBuffer(size)
		return frozenBlob(1, buf), buf.Release
	},
	"a Buffer": func(g *rig, size int) (*blob, func()) {
		buf := g.r.NewBuffer(size)
		return filled(1, buf.Bytes()), buf.Release
	},
	"a Wrap": func(g *rig, size int) (*blob, func()) {
		b := newBlob(1, size)
		region := b.GetData()
		return b, g.r.Wrap(region, func() { clear(region) }).Release
	},
	"Alloc": func(g *rig, size int) (*blob, func()) {
		_, scope := g.r.NewScope(g.Context())
		return filled(1, scope.Alloc(size)), scope.Close
	},
	"CloneIn": func(g *rig, size int) (*blob, func()) {
		_, scope := g.r.NewScope(g.Context())
		return rebuf.CloneIn(scope, newBlob(1, size)), scope.Close
	},
	"NewIn": func(g *rig, size int) (*blob, func()) {
		_, scope := g.r.NewScope(g.Context())
		b := rebuf.NewIn[blob](scope)
		b.Id, b.Data = 1, newBlob(1, size).GetData()
		return b, scope.Close
	},
	"Unmarshal": func(g *rig, size int) (*blob, func()) {
		_, scope := g.r.NewScope(g.Context())
		b := new(blob)
		g.must(scope.Unmarshal(mustMarshal(g, newBlob(1, size)), b))
		return b, scope.Close
	},
}

func fromEachSource(t *testing.T, test func(g *rig, b *blob, expire func())) {
	for name, source := range sources {
		for _, size := range []int{200, 4 << 10, payloadSize} {
			t.Run(name, func(t *testing.T) {
				g := newRig(t)
				g.pauseCollector()
				b, expire := source(g, size)
				test(g, b, func() {
					expire()
					_, other := source(g, size) // takes the memory, if that has been recycled
					other()
					testutil.Churn(g.pool)
				})
			})
		}
	}
}

// A reopeningStream does what retry middleware does: after a failed Recv, it sends its one request
// on a new stream.
type reopeningStream struct {
	grpc.ClientStream
	open    func() (grpc.ClientStream, error)
	request any
}

func (s *reopeningStream) SendMsg(m any) error {
	s.request = m
	return s.ClientStream.SendMsg(m)
}

func (s *reopeningStream) RecvMsg(m any) (err error) {
	if err = s.ClientStream.RecvMsg(m); status.Code(err) != codes.Unavailable {
		return err
	}
	if s.ClientStream, err = s.open(); err != nil {
		return err
	}
	return errors.Join(s.ClientStream.SendMsg(s.request), s.CloseSend(), s.ClientStream.RecvMsg(m))
}

var reopening = grpc.WithChainStreamInterceptor(func(
	ctx context.Context, desc *grpc.StreamDesc, conn *grpc.ClientConn, method string, open grpc.Streamer, opts ...grpc.CallOption,
) (_ grpc.ClientStream, err error) {
	s := &reopeningStream{open: func() (grpc.ClientStream, error) { return open(ctx, desc, conn, method, opts...) }}
	s.ClientStream, err = s.open()
	return s, err
})

func TestLifetimeMiddlewareResendsAfterTheFirstRecv(t *testing.T) {
	for _, c := range []struct {
		outside bool
		codec   grpc.CallOption
	}{{true, grpc.EmptyCallOption{}}, {false, grpc.EmptyCallOption{}}, {true, grpc.ForceCodec(newHouseCodec())}} {
		fromEachSource(t, func(g *rig, b *blob, expire func()) {
			var attempts atomic.Int32
			g.start(handlers{download: func(req *blob, stream downloadStream) error {
				if err := stream.Send(req); err != nil || attempts.Add(1) > 1 {
					return err
				}
				return status.Error(codes.Unavailable, "restarting")
			}})
			opts := append(g.r.DialOptions(), insecureCredentials, reopening)
			if c.outside {
				opts = append([]grpc.DialOption{insecureCredentials, reopening}, g.r.DialOptions()...)
			}
			conn, err := grpc.NewClient(g.conn.Target(), opts...)
			g.must(err)
			defer conn.Close()
			stream, err := testpb.NewBlobsClient(conn).Download(g.Context(), b, c.codec)
			g.must(err)
			g.check("the first attempt", g.recv(stream))
			expire()
			testutil.RunFinalizers(g) // time enough for a Wrap's callback
			g.check("the second attempt", g.recv(stream))
		})
	}
}

func TestLifetimeRetryShowsAStatsHandlerTheSameMessage(t *testing.T) {
	for _, opt := range []grpc.CallOption{grpc.EmptyCallOption{}, grpc.UseCompressor(gzip.Name)} {
		fromEachSource(t, func(g *rig, b *blob, expire func()) {
			var attempts atomic.Int32
			shown := &sentChecker{inspector: inspector{g}}
			g.dial = append(slices.Clone(retryPolicy), grpc.WithStatsHandler(shown))
			g.start(handlers{upload: func(stream uploadStream) error {
				g.must(each(stream, func(b *blob) error { g.check("an upload", b); return nil }))
				if attempts.Add(1) == 1 {
					return status.Error(codes.Aborted, "again")
				}
				return stream.SendAndClose(new(blob))
			}})
			stream, err := g.Upload(g.Context(), opt)
			g.must(err)
			g.must(stream.Send(b))
			expire()
			_, err = stream.CloseAndRecv()
			if g.must(err); shown.count.Load() != 2 {
				g.Errorf("the handler was shown %d messages, want 2", shown.count.Load())
			}
		})
	}
}

// A sentChecker is a stats handler that wants each sent message to be intact, and not empty.
type sentChecker struct {
	inspector
	count atomic.Int32
}

func (c *sentChecker) HandleRPC(_ context.Context, event stats.RPCStats) {
	if sent, ok := event.(*stats.OutPayload); ok {
		c.g.check("OutPayload", sent.Payload.(*blob))
		c.count.Add(1)
	}
}

func TestLifetimeChunksThroughAServersPassThroughCodec(t *testing.T) {
	const size, count = 32 << 10, 64
	file := testutil.Pattern(1, size*count)
	g := newRig(t, rebuf.WithoutCodec())
	queued := make(chan struct{})
	g.start(handlers{chat: func(stream chatStream) error {
		sent := 0
		for chunk, err := range g.r.Chunks(bytes.NewReader(file), size) {
			g.must(errors.Join(err, stream.SendMsg(&frame{chunk})))
			testutil.Churn(g.pool)
			if sent++; sent == 3 { // more than the window takes
				close(queued)
			}
		}
		return nil
	}})
	stream, err := g.Chat(t.Context(), grpc.CallContentSubtype("raw"))
	g.must(err)
	<-queued
	var got []byte
	for err == nil {
		var f frame
		err = stream.RecvMsg(&f)
		got = append(got, f.encoded...)
	}
	if !errors.Is(err, io.EOF) || !bytes.Equal(got, file) {
		t.Errorf("got %d bytes that differ from the file's %d (%v)", len(got), len(file), err)
	}
}

func TestLifetimeLateRunNeverSeesARecycledRequest(t *testing.T) {
	for name, lateContext := range map[string]func(context.Context) context.Context{
		"the call's context": func(ctx context.Context) context.Context { return ctx },
		"without its cancel": context.WithoutCancel,
		"a new context":      func(context.Context) context.Context { return context.Background() },
	} {
		for _, abandons := range []bool{false, true} {
			t.Run(name, func(t *testing.T) {
				g := newRig(t)
				g.pauseCollector()
				late := make(chan func() error, 1)
				g.outside(func(ctx context.Context, req any, next grpc.UnaryHandler) (any, error) {
					if abandons {
						rebuf.ScopeFrom(ctx).Abandon()
					}
					late <- func() error {
						_, err := next(lateContext(ctx), req)
						return err
					}
					return next(ctx, req)
				})
				g.start(handlers{call: func(_ context.Context, req *blob) (*blob, error) {
					g.check("a request", req)
					return new(blob), nil
				}})
				g.call(t.Context(), newBlob(1, payloadSize))
				g.awaitEnded(1)
				want := codes.Canceled
				if abandons {
					want = codes.OK
				}
				if err := (<-late)(); status.Code(err) != want {
					t.Errorf("the late run ended with %v, want %v", err, want)
				}
			})
		}
	}
}

func TestLifetimeLateRunOfAKeptRequest(t *testing.T) {
	for released, want := range map[string]codes.Code{
		"in the handler": codes.Canceled, "after the call": codes.Canceled, "in the late run": codes.OK,
	} {
		t.Run(released, func(t *testing.T) {
			g := newRig(t)
			g.pauseCollector()
			late, loans := make(chan func() error, 1), make(chan rebuf.Loan, 1)
			releaseIf := func(now string) {
				if now == released {
					(<-loans).Release()
				}
			}
			g.outside(func(ctx context.Context, req any, next grpc.UnaryHandler) (any, error) {
				late <- func() error {
					_, err := next(ctx, req)
					return err
				}
				return next(ctx, req)
			})
			var ran atomic.Bool
			g.start(handlers{call: func(ctx context.Context, req *blob) (*blob, error) {
				if ran.Swap(true) {
					releaseIf("in the late run")
				} else {
					loans <- rebuf.ScopeFrom(ctx).Keep(req)
					releaseIf("in the handler")
				}
				g.check("a request", req)
				return new(blob), nil
			}})
			g.call(t.Context(), newBlob(1, payloadSize))
			g.awaitEnded(1)
			releaseIf("after the call")
			if err := (<-late)(); status.Code(err) != want {
				t.Errorf("the late run ended with %v, want %v", err, want)
			}
		})
	}
}

func TestWrapNeverWaitsOnTheRetryBuffer(t *testing.T) {
	if !inOwnProcess(t) {
		return
	}
	r := rebuf.New()
	send := func(how string, opts ...grpc.DialOption) {
		g := (&rig{T: t}).start(handlers{chat: func(stream chatStream) error {
			return each(stream, func(*blob) error { return nil })
		}})
		defer g.server.Stop() // before Install
		conn, err := grpc.NewClient(g.conn.Target(), append(opts, insecureCredentials)...)
		g.must(err)
		defer conn.Close()
		stream, err := testpb.NewBlobsClient(conn).Chat(t.Context(), grpc.MaxRetryRPCBufferSize(16<<20))
		g.must(err)
		for _, size := range []int{payloadSize, 1 << 20} {
			var free atomic.Bool
			buf := r.Wrap(make([]byte, size), func() { free.Store(true) })
			g.must(stream.Send(&blob{Data: buf.Freeze()}))
			buf.Release()
			testutil.Eventually(t, "the callback runs under "+how, free.Load)
		}
	}
	send("the options", r.DialOptions()...)
	send("Codec", grpc.WithDefaultCallOptions(grpc.ForceCodecV2(r.Codec())))
	r.Install()
	send("Install")
	send("Install and the options", r.DialOptions()...)
}

// A selectiveCodec passes the data of large blobs through, and hands the rest to rebuf's codec.
type selectiveCodec struct{ encoding.CodecV2 }

func (c selectiveCodec) Marshal(v any) (mem.BufferSlice, error) {
	data := v.(*blob).GetData()
	if len(data) < payloadSize {
		return c.CodecV2.Marshal(v)
	}
	head := protowire.AppendVarint(testutil.Tag(2, protowire.BytesType), uint64(len(data)))
	return mem.BufferSlice{mem.SliceBuffer(head), mem.SliceBuffer(data)}, nil
}

func TestLifetimeCodecThatPassesOnlySomeMessagesThrough(t *testing.T) {
	for name, source := range sources {
		g := newRig(t)
		g.pauseCollector()
		g.after = append(g.after, grpc.ForceServerCodecV2(selectiveCodec{g.r.Codec()}))
		sent := make(chan struct{})
		g.start(handlers{download: func(_ *blob, stream downloadStream) error {
			defer close(sent)
			b, expire := source(g, stallSize)
			defer testutil.Churn(g.pool)
			defer expire()
			return errors.Join(stream.Send(&blob{Note: "a header"}), stream.Send(b))
		}})
		stream, err := g.Download(t.Context(), new(blob))
		g.must(err)
		<-sent
		g.recv(stream)
		g.check(name, &blob{Id: 1, Data: g.recv(stream).GetData()})
	}
}

func TestOneMessageOnManyStreamsIsRecycled(t *testing.T) {
	const streams = 4
	g := newRig(t)
	var sending, sent sync.WaitGroup
	sending.Add(streams)
	sent.Add(streams)
	g.outsideStreams(func(stream grpc.ServerStream, next func(grpc.ServerStream) error) error {
		return next(gatedStream{stream, &sending})
	})
	buf := g.r.NewBuffer(payloadSize)
	shared := frozenBlob(1, buf)
	g.start(handlers{download: func(_ *blob, stream downloadStream) error {
		defer sent.Done()
		return stream.Send(shared)
	}})
	var readers sync.WaitGroup
	for range streams {
		readers.Go(func() { g.check("a shared message", g.download(t.Context(), nil)) })
	}
	readers.Wait()
	sent.Wait()
	g.pauseCollector()
	idle := g.pool.Stats().IdleBytes
	buf.Release()
	testutil.Eventually(t, "the Buffer is recycled", func() bool { return g.pool.Stats().IdleBytes >= idle+payloadSize })
}

// A gatedStream sends once all the others are about to.
type gatedStream struct {
	grpc.ServerStream
	gate *sync.WaitGroup
}

func (s gatedStream) SendMsg(m any) error {
	s.gate.Done()
	s.gate.Wait()
	return s.ServerStream.SendMsg(m)
}

func TestLifetimeLateRunOnACopyOfTheRequest(t *testing.T) {
	for _, opts := range [][]rebuf.Option{nil, {rebuf.WithMessageScopes(callMethod)}} {
		for want, copyOf := range map[codes.Code]func(*blob) *blob{
			codes.OK:       proto.CloneOf[*blob],
			codes.Canceled: func(b *blob) *blob { return &blob{Id: b.GetId(), Data: b.GetData()} },
		} {
			for _, keeps := range []bool{false, true} {
				g := newRig(t, opts...)
				g.pauseCollector()
				late, loans := make(chan func() (any, error), 1), make(chan rebuf.Loan, 1)
				g.outside(func(ctx context.Context, req any, next grpc.UnaryHandler) (any, error) {
					copied := copyOf(req.(*blob))
					late <- func() (any, error) { return next(context.WithoutCancel(ctx), copied) }
					if keeps {
						loans <- rebuf.ScopeFrom(ctx).Keep(req)
					}
					return next(ctx, req)
				})
				g.start(handlers{call: echo}).call(t.Context(), newBlob(1, 4<<10))
				g.awaitEnded(1)
				if keeps {
					(<-loans).Release()
				}
				if _, err := (<-late)(); status.Code(err) != want {
					t.Errorf("the late run ended with %v, want %v; the request had a Loan: %t", err, want, keeps)
				}
			}
		}
	}
}

func TestLifetimeResentListThatOnlyTheLibraryCanRead(t *testing.T) {
	for name, build := range map[string]func(*rebuf.Scope) proto.Message{
		"an extension": func(scope *rebuf.Scope) proto.Message {
			m := new(testpb.Proto2)
			proto.SetExtension(m, testpb.E_ExtraList, append(rebuf.MakeIn[[]byte](scope, 1)[:0], []byte("x")))
			return m
		},
		"a type with lazy fields": func(scope *rebuf.Scope) proto.Message {
			child := testpb.Lazy_builder{Text: proto.String("x")}.Build()
			return testpb.Lazy_builder{Children: append(rebuf.MakeIn[*testpb.Lazy](scope, 1)[:0], child)}.Build()
		},
	} {
		t.Run(name, func(t *testing.T) {
			g := newRig(t)
			g.pauseCollector()
			g.dial = []grpc.DialOption{reopening}
			var attempts atomic.Int32
			g.start(handlers{download: func(req *blob, stream downloadStream) error {
				if attempts.Add(1) == 1 {
					return status.Error(codes.Unavailable, "restarting")
				}
				return stream.Send(req) // whose fields are all unknown to a blob
			}})
			_, scope := g.r.NewScope(t.Context())
			stream, err := g.conn.NewStream(t.Context(), &grpc.StreamDesc{ServerStreams: true}, testpb.Blobs_Download_FullMethodName)
			g.must(err)
			g.must(errors.Join(stream.SendMsg(build(scope)), stream.CloseSend()))
			scope.Close()
			want := build(nil)
			got := want.ProtoReflect().New().Interface()
			if g.must(stream.RecvMsg(got)); !proto.Equal(got, want) {
				t.Errorf("the request was sent again as %v, want %v", got, want)
			}
		})
	}
}

// An editingCodec is rebuf's but for Marshal.
type editingCodec struct {
	encoding.CodecV2
	marshal func(inner encoding.CodecV2, v any) (mem.BufferSlice, error)
}

func (c editingCodec) Marshal(v any) (mem.BufferSlice, error) { return c.marshal(c.CodecV2, v) }

// splitBlob has the inner codec encode a blob without its data, and passes that through.
func splitBlob(inner encoding.CodecV2, v any) (mem.BufferSlice, error) {
	b := v.(*blob)
	data := b.GetData()
	b.Data = nil
	rest, err := inner.Marshal(b)
	b.Data = data
	head := protowire.AppendVarint(testutil.Tag(2, protowire.BytesType), uint64(len(data)))
	return append(rest, mem.SliceBuffer(head), mem.SliceBuffer(data)), err
}

// emptyFrame moves a frame's bytes out of it.
func emptyFrame(_ encoding.CodecV2, v any) (mem.BufferSlice, error) {
	f := v.(*frame)
	defer func() { f.encoded = nil }()
	return mem.BufferSlice{mem.SliceBuffer(f.encoded)}, nil
}

func TestLifetimeCodecThatTakesBytesOutOfAMessage(t *testing.T) {
	for _, framed := range []bool{false, true} {
		g := newRig(t)
		g.pauseCollector()
		buf := g.r.NewBuffer(stallSize + 16)
		codec, message := editingCodec{g.r.Codec(), splitBlob}, any(filled(0, buf.Bytes()))
		if framed {
			codec.marshal, message = emptyFrame, newFrame(func(int) []byte { return buf.Bytes() })
		}
		g.after = append(g.after, grpc.ForceServerCodecV2(codec))
		sent := make(chan struct{})
		g.start(handlers{download: func(_ *blob, stream downloadStream) error {
			defer close(sent)
			defer testutil.Churn(g.pool)
			defer buf.Release()
			return stream.SendMsg(message)
		}})
		stream, err := g.Download(t.Context(), new(blob))
		g.must(err)
		<-sent
		g.check("a message that was queued", g.recv(stream))
	}
}

func TestLifetimeResponseThroughACodecAroundRebufs(t *testing.T) {
	addNote := func(inner encoding.CodecV2, v any) (mem.BufferSlice, error) {
		pieces, err := inner.Marshal(v)
		return append(pieces, mem.SliceBuffer(protowire.AppendString(testutil.Tag(3, protowire.BytesType), "a checksum"))), err
	}
	for wantAbandoned, marshal := range []func(encoding.CodecV2, any) (mem.BufferSlice, error){addNote, splitBlob} {
		g := newRig(t)
		g.pauseCollector()
		g.after = append(g.after, grpc.ForceServerCodecV2(editingCodec{g.r.Codec(), marshal}))
		g.start(handlers{call: echo}).call(t.Context(), newBlob(1, payloadSize))
		g.awaitEnded(1)
		if got := g.stats(callMethod).Abandoned.OtherCodec; got != uint64(wantAbandoned) {
			t.Errorf("%d calls were abandoned, want %d", got, wantAbandoned)
		}
	}
}

// The retry buffer counts what the outer codec returns, which may be far less than rebuf's encoding.
func TestLifetimeRetryThroughACodecThatShrinksMessages(t *testing.T) {
	g := newRig(t)
	g.pauseCollector()
	g.dial = append(slices.Clone(retryPolicy), grpc.WithStatsHandler(&sentChecker{inspector: inspector{g}}))
	var attempts atomic.Int32
	g.start(handlers{upload: func(stream uploadStream) error {
		if err := each(stream, func(*blob) error { return nil }); err != nil || attempts.Add(1) == 1 {
			return status.Error(codes.Aborted, "again")
		}
		return stream.SendAndClose(new(blob))
	}})
	shrink := func(inner encoding.CodecV2, v any) (mem.BufferSlice, error) {
		pieces, err := inner.Marshal(v)
		pieces.Free()
		return nil, err
	}
	stream, err := g.Upload(t.Context(), grpc.ForceCodecV2(editingCodec{g.r.Codec(), shrink}), grpc.MaxRetryRPCBufferSize(1<<10))
	g.must(err)
	buf := g.r.NewBuffer(payloadSize)
	g.must(stream.Send(frozenBlob(1, buf)))
	buf.Release()
	_, err = stream.CloseAndRecv()
	g.must(err)
}

// A lockedStream lets several goroutines send.
type lockedStream struct {
	grpc.ServerStream
	mu sync.Mutex
}

func (s *lockedStream) SendMsg(m any) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.ServerStream.SendMsg(m)
}

// This is for the race detector.
func TestLifetimeConcurrentSendsBehindAnOuterLock(t *testing.T) {
	g := newRig(t)
	g.after = append(g.after, grpc.ForceServerCodec(newHouseCodec()))
	g.outsideStreams(func(stream grpc.ServerStream, next func(grpc.ServerStream) error) error {
		return next(&lockedStream{ServerStream: stream})
	})
	g.start(handlers{download: func(_ *blob, stream downloadStream) error {
		var senders sync.WaitGroup
		for id := range 50 {
			senders.Go(func() {
				buf := g.r.NewBuffer(4 << 10)
				defer buf.Release()
				if err := stream.Send(frozenBlob(id, buf)); err != nil {
					t.Error(err)
				}
			})
		}
		senders.Wait()
		return nil
	}}).download(t.Context(), func(b *blob) { g.check("a message", b) })
}

func TestWrapBesideAnExtensionDoesNotWaitOnTheRetryBuffer(t *testing.T) {
	g := newRig(t).start(handlers{chat: func(stream chatStream) error {
		<-stream.Context().Done()
		return nil
	}})
	var free atomic.Bool
	buf := g.r.Wrap(make([]byte, 200<<10), func() { free.Store(true) })
	extended := new(testpb.Proto2)
	proto.SetExtension(extended, testpb.E_ExtraData, []byte("x"))
	m := &testpb.Proto2{Child: extended, Row: []*testpb.Proto2_Row{{Data: buf.Freeze()}}}
	g.must(g.chat(t.Context()).SendMsg(m))
	buf.Release()
	testutil.Eventually(t, "the callback runs", free.Load)
}

func TestWrapEndsWithAUnaryCallThatHasTheOptionsTwice(t *testing.T) {
	g := newRig(t)
	g.pauseCollector()
	g.dial = g.r.DialOptions()
	var free atomic.Bool
	buf := g.r.Wrap(make([]byte, payloadSize), func() { free.Store(true) })
	g.start(handlers{call: echo}).call(t.Context(), &blob{Data: buf.Freeze()})
	buf.Release()
	testutil.Eventually(t, "the callback runs", free.Load)
}

// A nestedFrame has its bytes where it is not safe for rebuf to look.
type nestedFrame struct {
	byName map[string]*frame
	next   *nestedFrame
}

func (n *nestedFrame) find() *frame {
	if n.next != nil {
		return n.next.find()
	}
	return n.byName["only"]
}

func TestLifetimeBufferThatNoSearchCanFind(t *testing.T) {
	passThrough := func(_ encoding.CodecV2, v any) (mem.BufferSlice, error) {
		return mem.BufferSlice{mem.SliceBuffer(v.(*nestedFrame).find().encoded)}, nil
	}
	copyOut := func(dst []byte, v any) ([]byte, error) { return append(dst, v.(*nestedFrame).find().encoded...), nil }
	decode := func(data []byte, v any) error { return proto.Unmarshal(data, v.(proto.Message)) }
	for _, copies := range []bool{false, true} {
		for _, deep := range []bool{false, true} {
			g := newRig(t)
			g.pauseCollector()
			g.dial = []grpc.DialOption{reopening}
			var attempts atomic.Int32
			g.start(handlers{download: func(req *blob, stream downloadStream) error {
				if attempts.Add(1) == 1 {
					return status.Error(codes.Unavailable, "restarting")
				}
				return stream.Send(req)
			}})
			var codec encoding.CodecV2 = editingCodec{g.r.Codec(), passThrough}
			if copies {
				codec = g.r.AppendCodec("proto", copyOut, decode)
			}
			stream, err := g.conn.NewStream(t.Context(), &grpc.StreamDesc{ServerStreams: true},
				testpb.Blobs_Download_FullMethodName, grpc.ForceCodecV2(codec))
			g.must(err)
			buf := g.r.NewBuffer(stallSize + 16)
			request := &nestedFrame{byName: map[string]*frame{"only": newFrame(func(int) []byte { return buf.Bytes() })}}
			if deep {
				request = &nestedFrame{next: &nestedFrame{next: request}}
			}
			g.must(errors.Join(stream.SendMsg(request), stream.CloseSend()))
			buf.Release()
			testutil.Churn(g.pool)
			reply := new(blob)
			g.must(stream.RecvMsg(reply))
			g.check("the request that was sent again", reply)
		}
	}
}
