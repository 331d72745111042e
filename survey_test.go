package rebuf_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/rebuf/rebuf"
	"github.com/rebuf/rebuf/internal/testpb"
	"github.com/rebuf/rebuf/internal/testutil"
	"github.com/rebuf/rebuf/pool"
)

const uploadMethod = testpb.Blobs_Upload_FullMethodName

// ownCodec has these tests use rebuf's codec without installing it.
var ownCodec = rebuf.WithForcedCodec()

// A surveyRig is a rig whose server and client have a survey each, and no scopes unless given.
type surveyRig struct {
	*rig
	served, made *rebuf.Recycler
}

func newSurveyRig(t *testing.T, opts ...rebuf.Option) surveyRig {
	p, _ := pool.New()
	opts = append(opts, rebuf.WithSurvey(), ownCodec, rebuf.WithPool(p))
	return surveyRig{&rig{T: t, pool: p}, rebuf.New(opts...), rebuf.New(opts...)}
}

func (g surveyRig) start(h handlers) surveyRig {
	g.before, g.dial = append(g.before, g.served.ServerOptions()...), append(g.dial, g.made.DialOptions()...)
	g.rig.start(h)
	return g
}

// want checks all but the saving of a message scope, which depends on the size of structs.
func (g surveyRig) want(r *rebuf.Recycler, method string, want rebuf.TrafficStats) {
	g.Helper()
	got := r.Stats().Traffic[method]
	got.MessageScopeSavingBytes = 0
	if got != want {
		g.Errorf("%s:\n got %+v\nwant %+v", method, got, want)
	}
}

func wantNear(t *testing.T, what string, got, want uint64) {
	t.Helper()
	if got < want-want/10 || got > want+want/10 {
		t.Errorf("%s = %d, want %d within 10%%", what, got, want)
	}
}

func sizeOf(b *blob) uint64 { return uint64(proto.Size(b)) }

func answerUpload(reply *blob) func(uploadStream) error {
	return func(stream uploadStream) error {
		if err := each(stream, func(*blob) error { return nil }); err != nil {
			return err
		}
		return stream.SendAndClose(reply)
	}
}

func TestSurveyCountsEachKindOfCall(t *testing.T) {
	with := func(opt rebuf.Option) func(*testing.T) surveyRig {
		return func(t *testing.T) surveyRig { return newSurveyRig(t, opt) }
	}
	configurations := map[string]func(*testing.T) surveyRig{
		"scopes":         with(rebuf.WithScopes(scopedMethods...)),
		"message scopes": with(rebuf.WithMessageScopes(scopedMethods...)),
		"no codec":       with(rebuf.WithoutCodec()),
		"a dry run":      with(rebuf.WithSampling(1, func(rebuf.Fault) {})),
		"a named codec": func(t *testing.T) surveyRig {
			g := newSurveyRig(t)
			g.dial = append(g.dial, grpc.WithDefaultCallOptions(grpc.ForceCodecV2(encoding.GetCodecV2("proto"))))
			return g
		},
		"no codec, and the options twice": func(t *testing.T) surveyRig {
			g := newSurveyRig(t, rebuf.WithoutCodec())
			g.before, g.dial = g.served.ServerOptions(), g.made.DialOptions()
			return g
		},
		"the options twice": func(t *testing.T) surveyRig {
			g := newSurveyRig(t)
			g.before, g.dial = g.served.ServerOptions(), g.made.DialOptions()
			return g
		},
	}
	for name, apply := range setups {
		configurations[name] = func(t *testing.T) surveyRig {
			g := newSurveyRig(t)
			apply(g.rig)
			return g
		}
	}
	for name, newRig := range configurations {
		t.Run(name, func(t *testing.T) { countEachKindOfCall(newRig(t)) })
	}
}

func countEachKindOfCall(g surveyRig) {
	large, small := newBlob(1, payloadSize), newBlob(2, 100)
	g.start(handlers{
		call:   func(context.Context, *blob) (*blob, error) { return small, nil },
		upload: answerUpload(small), chat: echoStream,
		download: func(_ *blob, stream downloadStream) error {
			return errors.Join(stream.Send(large), stream.Send(large))
		},
	})
	ctx, l, s, p := g.Context(), sizeOf(large), sizeOf(small), uint64(payloadSize)
	g.call(ctx, large)
	g.call(ctx, large)
	g.upload(ctx, large, large, large, small)
	g.download(ctx, nil)
	stream := g.chat(ctx)
	g.check("an echo", g.exchange(stream, large), g.exchange(stream, large))
	g.finish(stream)

	g.awaitEnded(5)

	type stats = rebuf.TrafficStats
	g.want(g.served, callMethod, stats{
		Calls: 2, ReceivedMessages: 2, ReceivedBytes: 2 * l, ReceivedPayloadBytes: 2 * p, SentBytes: 2 * s,
		PayloadScopeSavingBytes: 2 * p,
	})
	g.want(g.made, callMethod, stats{
		Calls: 2, ReceivedMessages: 2, ReceivedBytes: 2 * s, SentBytes: 2 * l, SentPayloadBytes: 2 * p,
	})
	// A stream's last payload is not recycled, even if a closing message follows it.
	g.want(g.served, uploadMethod, stats{
		Calls: 1, ReceivedMessages: 4, ReceivedBytes: 3*l + s, ReceivedPayloadBytes: 3 * p, SentBytes: s,
		PayloadScopeSavingBytes: 2 * p,
	})
	g.want(g.made, uploadMethod, stats{
		Calls: 1, ReceivedMessages: 1, ReceivedBytes: s, SentBytes: 3*l + s, SentPayloadBytes: 3 * p,
	})
	g.want(g.served, downloadMethod, stats{Calls: 1, ReceivedMessages: 1, SentBytes: 2 * l, SentPayloadBytes: 2 * p})
	g.want(g.made, downloadMethod, stats{
		Calls: 1, ReceivedMessages: 2, ReceivedBytes: 2 * l, ReceivedPayloadBytes: 2 * p, PayloadScopeSavingBytes: p,
	})
	for _, r := range []*rebuf.Recycler{g.served, g.made} {
		g.want(r, chatMethod, stats{
			Calls: 1, ReceivedMessages: 2, ReceivedBytes: 2 * l, ReceivedPayloadBytes: 2 * p,
			SentBytes: 2 * l, SentPayloadBytes: 2 * p, PayloadScopeSavingBytes: p,
		})
	}
}

func TestSurveyLendsNothing(t *testing.T) {
	kept := make(chan *blob, 20)
	g := newSurveyRig(t).start(handlers{call: func(ctx context.Context, req *blob) (*blob, error) {
		if rebuf.ScopeFrom(ctx) != nil {
			t.Error("the handler has a scope")
		}
		kept <- req
		return req, nil
	}})
	for id := range cap(kept) {
		g.call(g.Context(), newBlob(id, payloadSize))
	}
	for range cap(kept) {
		g.check("a kept request", <-kept)
	}
	if stats := g.served.Stats(); stats.BorrowedBytes != 0 || len(stats.Methods) != 0 {
		t.Errorf("%d bytes are borrowed and %d methods scoped, want none", stats.BorrowedBytes, len(stats.Methods))
	}
	if traffic := rebuf.New().Stats().Traffic; traffic != nil {
		t.Errorf("without a survey, Traffic = %v, want nil", traffic)
	}
}

func TestSurveySavesNothingOfFailedCalls(t *testing.T) {
	g := newSurveyRig(t).start(handlers{call: func(context.Context, *blob) (*blob, error) { return nil, errBroken }})
	req := newBlob(1, payloadSize)
	if _, err := g.Call(g.Context(), req); err == nil {
		t.Fatal("the call succeeded")
	}
	g.want(g.served, callMethod, rebuf.TrafficStats{
		Calls: 1, ReceivedMessages: 1, ReceivedBytes: sizeOf(req), ReceivedPayloadBytes: payloadSize,
	})
	g.want(g.made, callMethod, rebuf.TrafficStats{Calls: 1, SentBytes: sizeOf(req), SentPayloadBytes: payloadSize})
}

// The survey's forecast is compared with what real scopes then recycle of the same traffic.
func TestSurveyForecastsWhatScopesRecycle(t *testing.T) {
	run := func(opts ...rebuf.Option) rebuf.Stats {
		answer := func(context.Context, *blob) (*blob, error) { return new(blob), nil }
		g := newSurveyRig(t, opts...).start(handlers{call: answer})
		g.pauseCollector()
		const calls = 600
		for id := range calls {
			req := &blob{Parts: []*blob{newBlob(id, 2000*(id%3))}}
			for i := range 50 + id%7*40 {
				req.Parts = append(req.Parts, &blob{Id: int64(i), Parts: []*blob{{}}})
			}
			g.call(g.Context(), req)
		}
		g.awaitEnded(calls)
		return g.served.Stats()
	}
	forecast := run().Traffic[callMethod]
	wantNear(t, "a payload scope's saving", forecast.PayloadScopeSavingBytes,
		run(rebuf.WithScopes(callMethod)).Methods[callMethod].RecycledBytes)
	wantNear(t, "a message scope's saving", forecast.MessageScopeSavingBytes,
		run(rebuf.WithMessageScopes(callMethod)).Methods[callMethod].RecycledBytes)
}

func TestSurveyIsNotMisledByStrings(t *testing.T) {
	g := newSurveyRig(t).start(handlers{call: echo})
	g.call(g.Context(), &blob{Note: strings.Repeat("x", 200_000), Data: []byte("key")})
	g.awaitEnded(1)
	got := g.served.Stats().Traffic[callMethod]
	if got.ReceivedBytes < 200_000 || got.ReceivedPayloadBytes != 0 || got.MessageScopeSavingBytes != 3 {
		t.Errorf("traffic = %+v, want a large message of which a scope saves only the key", got)
	}
}

func TestSurveyTotalsUnderLoad(t *testing.T) {
	shared := newBlob(1, 4000)
	for name, hook := range map[string]unaryHook{
		"a shared response": func(ctx context.Context, req any, next grpc.UnaryHandler) (any, error) {
			return next(ctx, req)
		},
		"a replaced one": func(ctx context.Context, req any, next grpc.UnaryHandler) (any, error) {
			resp, err := next(ctx, proto.Clone(req.(*blob)))
			return proto.Clone(resp.(*blob)), err
		},
	} {
		t.Run(name, func(t *testing.T) {
			g := newSurveyRig(t)
			g.outside(hook)
			g.start(handlers{call: func(context.Context, *blob) (*blob, error) { return shared, nil }})
			const callers, calls = 16, 100
			var running sync.WaitGroup
			for range callers {
				running.Go(func() {
					for range calls {
						if _, err := g.Call(t.Context(), shared); err != nil {
							t.Error(err)
						}
					}
				})
			}
			running.Wait()
			for _, r := range []*rebuf.Recycler{g.served, g.made} {
				got := r.Stats().Traffic[callMethod]
				wantNear(t, "received bytes", got.ReceivedBytes, callers*calls*sizeOf(shared))
				wantNear(t, "sent bytes", got.SentBytes, callers*calls*sizeOf(shared))
				wantNear(t, "received payload bytes", got.ReceivedPayloadBytes, callers*calls*4000)
				wantNear(t, "sent payload bytes", got.SentPayloadBytes, callers*calls*4000)
			}
		})
	}
}

// Every call has returned its response before any is encoded, and some have returned the same one.
func TestSurveyCountsSharedResponses(t *testing.T) {
	const calls = 40
	shared := newBlob(1, 4000)
	var returned, running sync.WaitGroup
	returned.Add(calls)
	g := newSurveyRig(t)
	g.outside(func(ctx context.Context, req any, next grpc.UnaryHandler) (any, error) {
		resp, err := next(ctx, req)
		returned.Done()
		returned.Wait()
		return resp, err
	})
	g.start(handlers{call: func(_ context.Context, req *blob) (*blob, error) {
		if req.GetId()%2 == 0 {
			return shared, nil
		}
		return new(blob), nil
	}})
	for id := range int64(calls) {
		running.Go(func() {
			if _, err := g.Call(t.Context(), &blob{Id: id}); err != nil {
				t.Error(err)
			}
		})
	}
	running.Wait()
	wantNear(t, "sent bytes", g.served.Stats().Traffic[callMethod].SentBytes, calls/2*sizeOf(shared))
}

func TestSurveyCountsWhatAnOuterInterceptorSends(t *testing.T) {
	const calls = 20
	original, replacement := newBlob(1, 4000), newBlob(2, 2000)
	g := newSurveyRig(t)
	g.outside(func(ctx context.Context, req any, next grpc.UnaryHandler) (any, error) {
		_, err := next(ctx, req)
		if req.(*blob).GetId()%2 == 0 {
			return nil, errBroken
		}
		return replacement, err
	})
	g.start(handlers{call: func(context.Context, *blob) (*blob, error) { return original, nil }, chat: echoStream})
	for id := range int64(calls) {
		_, _ = g.Call(t.Context(), &blob{Id: id}) // half of them fail
	}
	g.exchange(g.chat(t.Context()), original) // which is no response of that method's
	if got, want := g.served.Stats().Traffic[callMethod].SentBytes, calls/2*sizeOf(replacement); got != want {
		t.Errorf("sent bytes = %d, want %d", got, want)
	}
}

func TestSurveyLeavesOutUnsentRequests(t *testing.T) {
	for name, opt := range map[string]rebuf.Option{"rebuf's codec": ownCodec, "another": rebuf.WithoutCodec()} {
		t.Run(name, func(t *testing.T) {
			g := newSurveyRig(t, opt).start(handlers{call: echo, chat: echoStream})
			req, limit := newBlob(1, payloadSize), grpc.MaxCallSendMsgSize(100)
			canceled, cancel := context.WithCancel(t.Context())
			cancel()
			stream, err := g.Chat(t.Context(), limit)
			g.must(err)
			_, canceledErr := g.Call(canceled, req)
			_, tooLargeErr := g.Call(t.Context(), req, limit)
			if slices.Contains([]error{canceledErr, tooLargeErr, stream.Send(req)}, nil) {
				t.Fatal("a request was sent")
			}
			g.want(g.made, callMethod, rebuf.TrafficStats{Calls: 1}) // the canceled call made no attempt
			g.want(g.made, chatMethod, rebuf.TrafficStats{Calls: 1})
		})
	}
}

func TestSurveyOfForeignValues(t *testing.T) {
	g := newSurveyRig(t).start(handlers{call: echo})
	req := newBlob(1, payloadSize)
	encoded, _ := proto.Marshal(req)
	sized := &sizedFrame{encoded}
	g.must(g.conn.Invoke(t.Context(), callMethod, sized, new(sizedFrame), grpc.ForceCodec(sizedFrameCodec{})))
	g.want(g.made, callMethod, rebuf.TrafficStats{
		Calls: 1, ReceivedMessages: 1, ReceivedBytes: sizeOf(req), SentBytes: sizeOf(req),
	})
}

// A sizedFrame knows its size, as gogo's messages do.
type sizedFrame struct{ data []byte }

func (f *sizedFrame) Size() int { return len(f.data) }

type sizedFrameCodec struct{}

func (sizedFrameCodec) Name() string                  { return "proto" }
func (sizedFrameCodec) Marshal(v any) ([]byte, error) { return v.(*sizedFrame).data, nil }

func (sizedFrameCodec) Unmarshal(data []byte, v any) error {
	v.(*sizedFrame).data = data
	return nil
}

func wantNames(t *testing.T, r *rebuf.Recycler, want ...string) {
	t.Helper()
	if got := slices.Sorted(maps.Keys(r.Stats().Traffic)); !slices.Equal(got, want) {
		t.Errorf("the survey has %d names, %.5q, want %q", len(got), got[:min(len(got), 5)], want)
	}
}

func TestSurveyTakesNoNameFromAPeer(t *testing.T) {
	// A proxy serves any name, and gives it to its own client.
	backend := newSurveyRig(t).start(handlers{call: echo})
	proxy := newSurveyRig(t)
	proxy.desc = &grpc.ServiceDesc{ServiceName: "unused.Service", HandlerType: (*any)(nil)}
	proxy.after = append(proxy.after, grpc.UnknownServiceHandler(func(_ any, stream grpc.ServerStream) error {
		name, _ := grpc.MethodFromServerStream(stream)
		req, reply := new(blob), new(blob)
		if err := stream.RecvMsg(req); err != nil {
			return err
		}
		if err := backend.conn.Invoke(stream.Context(), name, req, reply, grpc.WaitForReady(true)); err != nil {
			return err
		}
		return stream.SendMsg(reply)
	}))
	proxy.start(handlers{})

	names := []string{"/rebuf.test.Blobs/Invented", "/rebuf.test/Blobs.Call", "/rebuf/test.Blobs/Call", "//"}
	for i := range 20 {
		names = append(names, fmt.Sprintf("/made.Up/Method%d", i))
	}
	for _, name := range names {
		err := proxy.conn.Invoke(t.Context(), name, newBlob(1, payloadSize), new(blob))
		if status.Code(err) != codes.Unimplemented {
			t.Fatalf("%s: %v, want Unimplemented", name, err)
		}
	}
	proxy.call(t.Context(), newBlob(1, 10))

	wantNames(t, proxy.served, callMethod, "other")
	wantNames(t, backend.made, callMethod, "other")
	wantNames(t, backend.served, callMethod)
	other := proxy.served.Stats().Traffic["other"]
	if count := uint64(len(names)); other.Calls != count || other.ReceivedPayloadBytes != count*payloadSize {
		t.Errorf("other = %+v, want %d calls with their payloads", other, count)
	}
}

func TestSurveyNamesMethodsWithNoDescriptor(t *testing.T) {
	g := newSurveyRig(t)
	desc := testpb.Blobs_ServiceDesc
	desc.ServiceName = "hand.Written"
	g.desc = &desc
	g.start(handlers{chat: echoStream})
	const name = "/hand.Written/Chat"
	stream, err := g.conn.NewStream(t.Context(), &desc.Streams[2], name, grpc.StaticMethod())
	g.must(err)
	g.must(stream.CloseSend())
	if err := stream.RecvMsg(new(blob)); !errors.Is(err, io.EOF) {
		t.Fatal(err)
	}
	wantNames(t, g.served, name)
	wantNames(t, g.made, name)
}

func TestSurveyPausesWithTheKillSwitch(t *testing.T) {
	g := newSurveyRig(t).start(handlers{call: echo, chat: echoStream})
	stream := g.chat(t.Context())
	g.exchange(stream, newBlob(1, 10))
	before := g.made.Stats().Traffic
	// A server hears that it has sent a message only afterwards.
	testutil.Eventually(t, "the server has counted its reply", func() bool { return maps.Equal(g.served.Stats().Traffic, before) })
	g.must(errors.Join(g.served.Disable(), g.made.Disable()))
	g.exchange(stream, newBlob(1, 10))
	g.call(t.Context(), newBlob(1, 10))
	for _, r := range []*rebuf.Recycler{g.served, g.made} {
		if got := r.Stats().Traffic; !maps.Equal(got, before) {
			t.Errorf("traffic = %+v, want it to stay at %+v", got, before)
		}
	}
	g.must(g.served.Enable())
	g.call(t.Context(), newBlob(1, 10))
	wantNames(t, g.served, callMethod, chatMethod)
}

func TestRecyclerFromReachesEveryHandler(t *testing.T) {
	disabled := rebuf.New(rebuf.WithScopes(scopedMethods...), rebuf.WithSurvey())
	if err := disabled.Disable(); err != nil {
		t.Fatal(err)
	}
	disabledScopes := rebuf.New(rebuf.WithScopes(scopedMethods...))
	if err := disabledScopes.Disable(); err != nil {
		t.Fatal(err)
	}
	for name, r := range map[string]*rebuf.Recycler{
		"the options alone": rebuf.New(),
		"scopes":            rebuf.New(rebuf.WithScopes(scopedMethods...)),
		"other scopes":      rebuf.New(rebuf.WithScopes(uploadMethod)),
		"a survey":          rebuf.New(rebuf.WithSurvey()),
		"disabled":          disabled,
		"disabled scopes":   disabledScopes,
		"none":              nil,
	} {
		t.Run(name, func(t *testing.T) {
			found := make(chan *rebuf.Recycler, 2)
			g := (&rig{T: t, r: r}).start(handlers{
				call: func(ctx context.Context, req *blob) (*blob, error) {
					found <- rebuf.RecyclerFrom(ctx)
					return req, nil
				},
				download: func(_ *blob, stream downloadStream) error {
					found <- rebuf.RecyclerFrom(context.WithoutCancel(stream.Context()))
					return nil
				},
			})
			g.call(t.Context(), new(blob))
			g.download(t.Context(), nil)
			if unary, stream := <-found, <-found; unary != r || stream != r {
				t.Errorf("the handlers found %p and %p, want %p", unary, stream, r)
			}
		})
	}
}

func TestRecyclerFromNewScope(t *testing.T) {
	if r := rebuf.RecyclerFrom(t.Context()); r != nil {
		t.Errorf("a plain context has the Recycler %p", r)
	}
	outer, inner := rebuf.New(), rebuf.New()
	outerCtx, outerScope := outer.NewScope(t.Context())
	defer outerScope.Close()
	innerCtx, innerScope := inner.NewScope(outerCtx)
	defer innerScope.Close()
	if rebuf.RecyclerFrom(outerCtx) != outer || rebuf.RecyclerFrom(innerCtx) != inner {
		t.Error("a context does not lead to the Recycler of its innermost scope")
	}
}

func TestMisspelledScopesAreLogged(t *testing.T) {
	for name, meant := range map[string]string{
		"/rebuf.test.blobs/Upload": uploadMethod,
		"/REBUF.TEST.BLOBS/UPLOAD": uploadMethod,
		"/rebuf.test.Blob/Upload":  uploadMethod,
		"/rebuf.test.Blobs/Uplaod": uploadMethod,
		"/Blobs/Upload":            uploadMethod,
		"/rebuf.test/Blobs.Upload": uploadMethod,
		uploadMethod:               "",
		"/hand.Written/Upload":     "",
	} {
		logged := captureLog(t)
		rebuf.New(rebuf.WithScopes(name))
		text := logged.String()
		if meant == "" && text != "" || meant != "" && !strings.Contains(text, "name="+name+" did_you_mean="+meant) {
			t.Errorf("%s: logged %q, want a suggestion of %q", name, text, meant)
		}
	}
}

func TestSurveyCountsOnceWithTheSameOptionsTwice(t *testing.T) {
	g := newSurveyRig(t)
	served, made := g.served.ServerOptions(), g.made.DialOptions()
	g.before, g.dial = slices.Concat(served, served), slices.Concat(made, made)
	g.start(handlers{chat: echoStream})
	stream, b := g.chat(t.Context()), newBlob(1, 100)
	for range 3 {
		g.exchange(stream, b)
	}
	g.finish(stream)
	g.awaitEnded(1)
	size := uint64(3 * proto.Size(b))
	for _, r := range []*rebuf.Recycler{g.served, g.made} {
		g.want(r, chatMethod, rebuf.TrafficStats{Calls: 1, ReceivedMessages: 3, ReceivedBytes: size, SentBytes: size})
	}
}

// A sender that reuses its message may be writing to it while another goroutine's Recv retries.
func TestSurveyDoesNotReadAReplayedMessage(t *testing.T) {
	g := newSurveyRig(t)
	g.dial = slices.Clone(retryPolicy)
	var attempts atomic.Int32
	g.start(handlers{upload: func(stream uploadStream) error {
		if err := each(stream, func(*blob) error { return nil }); err != nil || attempts.Add(1) == 1 {
			return status.Error(codes.Aborted, "again")
		}
		return stream.SendAndClose(new(blob))
	}})
	b := newBlob(1, 4000)
	g.upload(t.Context(), b)
	g.want(g.made, uploadMethod,
		rebuf.TrafficStats{Calls: 2, ReceivedMessages: 1, SentBytes: uint64(2 * proto.Size(b)), SentPayloadBytes: 4000})
}

func TestSurveyPromisesNoSavingForGroups(t *testing.T) {
	g := newSurveyRig(t)
	g.desc = &grpc.ServiceDesc{ServiceName: "test.Groups", HandlerType: (*any)(nil), Methods: []grpc.MethodDesc{{
		MethodName: "Put",
		Handler: func(_ any, _ context.Context, decode func(any) error, _ grpc.UnaryServerInterceptor) (any, error) {
			return new(blob), decode(new(testpb.Hybrid))
		},
	}}}
	g.start(handlers{})
	const method = "/test.Groups/Put"
	req := &testpb.Hybrid{Delimited: &testpb.Hybrid{Implicit: make([]byte, payloadSize)}}
	g.must(g.conn.Invoke(t.Context(), method, req, new(blob)))
	g.awaitEnded(1)
	if got := g.served.Stats().Traffic[method]; got.PayloadScopeSavingBytes != 0 || got.MessageScopeSavingBytes != 0 {
		t.Errorf("no scope lends a group, but the survey has %+v", got)
	}
}
