package rebuf_test

import (
	"context"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/experimental"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/proto"

	"github.com/rebuf/rebuf"
	"github.com/rebuf/rebuf/internal/testpb"
	"github.com/rebuf/rebuf/internal/testutil"
)

// These tests are about the codecs, subtypes and pools that a program has chosen for itself.

// A houseCodec is an application's own "proto" codec. It counts its calls.
type houseCodec struct{ calls *atomic.Int32 }

func newHouseCodec() houseCodec { return houseCodec{new(atomic.Int32)} }

func (houseCodec) Name() string { return "proto" }

func (c houseCodec) Marshal(v any) ([]byte, error) {
	c.calls.Add(1)
	return proto.Marshal(v.(proto.Message))
}

func (c houseCodec) Unmarshal(data []byte, v any) error {
	c.calls.Add(1)
	return proto.Unmarshal(data, v.(proto.Message))
}

// A housePool is an application's own pool. It counts the buffers that it gives.
type housePool struct {
	mem.NopBufferPool
	gets atomic.Int32
}

func (p *housePool) Get(n int) *[]byte {
	p.gets.Add(1)
	return p.NopBufferPool.Get(n)
}

// A wiring is one way to set a Recycler up.
type wiring struct {
	opts            []rebuf.Option
	installed, asks bool
}

var wirings = map[string]wiring{
	"options":           {},
	"other_options":     {opts: quietOptions()},
	"installed":         {installed: true},
	"installed_options": {opts: quietOptions(), installed: true},
	"installed_scopes":  {opts: []rebuf.Option{rebuf.WithScopes(callMethod)}, installed: true, asks: true},
	"installed_forced":  {opts: []rebuf.Option{rebuf.WithForcedCodec()}, installed: true, asks: true},
	"scopes":            {opts: []rebuf.Option{rebuf.WithScopes(callMethod)}, asks: true},
	"forced":            {opts: []rebuf.Option{rebuf.WithForcedCodec()}, asks: true},
}

// quietOptions are all those that do not ask for rebuf's codec.
func quietOptions() []rebuf.Option {
	return []rebuf.Option{
		rebuf.WithSurvey(), rebuf.WithSampling(1, nil), rebuf.WithPayloadThreshold(2048), rebuf.WithBulkAllocation(),
		rebuf.WithReclaim(1 << 20), rebuf.WithBulkTransport(),
	}
}

func (w wiring) forces() bool { return w.asks && !w.installed }

func (w wiring) rig(t *testing.T) *rig {
	r := rebuf.New(w.opts...)
	if w.installed {
		r.Install()
	}
	return &rig{T: t, r: r}
}

// inEachWiring gives each its own process, since Install cannot be undone.
func inEachWiring(t *testing.T, test func(*testing.T, wiring)) {
	for name, w := range wirings {
		t.Run(name, func(t *testing.T) {
			if inOwnProcess(t) {
				test(t, w)
			}
		})
	}
}

func TestRegisteredCodecIsKeptUnlessRebufsIsAskedFor(t *testing.T) {
	inEachWiring(t, func(t *testing.T, w wiring) {
		logged, house, stockPool := captureLog(t), newHouseCodec(), mem.DefaultBufferPool()
		encoding.RegisterCodec(house)
		g := w.rig(t).start(handlers{call: echo})
		g.call(t.Context(), newBlob(1, payloadSize))
		if kept := house.calls.Load() == 4; kept == w.asks {
			t.Errorf("the application's codec ran %d times", house.calls.Load())
		}
		if notices := strings.Count(logged.String(), "houseCodec"); (notices == 1) != (w.asks || w.installed) {
			t.Errorf("%d notices name the codec:\n%s", notices, logged)
		}
		if mem.DefaultBufferPool() != stockPool {
			t.Error("the pool changed under the application's codec")
		}

		g.must(g.r.Disable())
		house.calls.Store(0)
		if g.call(t.Context(), newBlob(1, payloadSize)); house.calls.Load() != 4 {
			t.Errorf("while rebuf is off, the application's codec ran %d times", house.calls.Load())
		}
	})
}

func TestCodecPoolAndSubtypeOfEarlierOptionsAreKept(t *testing.T) {
	inEachWiring(t, func(t *testing.T, w wiring) {
		serverCodec, serverPool, clientPool := newHouseCodec(), new(housePool), new(housePool)
		g := w.rig(t)
		g.before = []grpc.ServerOption{grpc.ForceServerCodec(serverCodec), experimental.BufferPool(serverPool)}
		g.dial = []grpc.DialOption{experimental.WithBufferPool(clientPool)}
		g.start(handlers{call: echo}).call(t.Context(), newBlob(1, payloadSize))
		for what, uses := range map[string]*atomic.Int32{
			"server's codec": serverCodec.calls, "server's pool": &serverPool.gets, "client's pool": &clientPool.gets,
		} {
			if kept := uses.Load() > 0; kept == w.forces() {
				t.Errorf("the %s was used %d times", what, uses.Load())
			}
		}
		if w.forces() {
			return
		}

		g = g.sibling().start(handlers{call: contentType})
		useJSON := func(
			ctx context.Context, method string, req, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, opts ...grpc.CallOption,
		) error {
			return invoke(ctx, method, req, reply, conn, append(opts, grpc.CallContentSubtype("json"))...)
		}
		conn, err := grpc.NewClient(g.conn.Target(), append(g.r.DialOptions(), insecureCredentials, grpc.WithChainUnaryInterceptor(useJSON))...)
		g.must(err)
		defer conn.Close()
		reply, err := testpb.NewBlobsClient(conn).Call(t.Context(), newBlob(1, 100))
		if err != nil || reply.GetNote() != "application/grpc+json" || !intact(reply) {
			t.Errorf("a later interceptor's subtype: reply %v, error %v", reply, err)
		}
	})
}

func TestDefaultPoolOfTheApplicationIsKept(t *testing.T) {
	inEachWiring(t, func(t *testing.T, w wiring) {
		own := new(housePool)
		experimental.SetDefaultBufferPool(own)
		g := w.rig(t).start(handlers{call: echo})
		g.call(t.Context(), newBlob(1, 10*payloadSize))
		if mem.DefaultBufferPool() != mem.BufferPool(own) || own.gets.Load() == 0 {
			t.Errorf("the default pool is %T, and the application's gave %d buffers", mem.DefaultBufferPool(), own.gets.Load())
		}
	})
}

func TestOptionsThatDoNothingLogTheCureOnce(t *testing.T) {
	inEachWiring(t, func(t *testing.T, w wiring) {
		logged := captureLog(t)
		w.rig(t).start(handlers{call: echo}).sibling().start(handlers{call: echo})
		want := 1
		if w.installed {
			want = 0
		}
		if got := strings.Count(logged.String(), "call Install"); got != want {
			t.Errorf("the cure was logged %d times, want %d:\n%s", got, want, logged)
		}
	})
}

type (
	embeddedOption   struct{ grpc.CallOption }
	embeddedSubtype  struct{ *grpc.ContentSubtypeCallOption }
	privateOption    interface{ grpc.CallOption }
	hiddenOption     struct{ privateOption }
	doubleEmbedding  struct{ embeddedOption }
	ambiguousOptions struct {
		grpc.ContentSubtypeCallOption
		doubleEmbedding
	}
)

func TestForcedClientKeepsACallsOwnChoice(t *testing.T) {
	g := (&rig{T: t}).start(handlers{call: contentType})
	conn, err := grpc.NewClient(g.conn.Target(), append(rebuf.New(rebuf.WithForcedCodec()).DialOptions(), insecureCredentials)...)
	g.must(err)
	defer conn.Close()
	subtype := grpc.ContentSubtypeCallOption{ContentSubtype: "json"}
	for name, opt := range map[string]grpc.CallOption{
		"plain": subtype, "a pointer": &subtype, "embedded": embeddedOption{subtype}, "a pointer, embedded": embeddedSubtype{&subtype},
		"embedded twice": &doubleEmbedding{embeddedOption{&subtype}}, "hidden": hiddenOption{subtype},
		"ambiguous":       ambiguousOptions{subtype, doubleEmbedding{}},
		"a codec":         embeddedOption{grpc.ForceCodecV2(encoding.GetCodecV2("json"))},
		"a codec pointer": &grpc.ForceCodecV2CallOption{CodecV2: encoding.GetCodecV2("json")},
	} {
		reply, err := testpb.NewBlobsClient(conn).Call(t.Context(), newBlob(1, 100), opt)
		if err != nil || reply.GetNote() != "application/grpc+json" || !intact(reply) {
			t.Errorf("%s: reply %v, error %v", name, reply, err)
		}
	}
}

func TestLaterInstallReplacesOnlyOneThatAskedForNothing(t *testing.T) {
	if !inOwnProcess(t) {
		return
	}
	rebuf.New().Install()
	second, scoped := rebuf.New(rebuf.WithReclaim(1<<20)), rebuf.New(rebuf.WithScopes(callMethod))
	second.Install()
	(&rig{T: t}).start(handlers{call: echo}).call(t.Context(), newBlob(1, payloadSize))
	scoped.Install()
	rebuf.New().Install()
	(&rig{T: t, r: scoped}).start(handlers{call: echo}).call(t.Context(), newBlob(1, payloadSize))
	if misses, lifted := second.Stats().Reclaim.Misses, scoped.Stats().Methods[callMethod].LiftedBytes; misses == 0 || lifted == 0 {
		t.Errorf("the second Recycler decoded %d payloads, and the scoped one lent %d bytes", misses, lifted)
	}
}

// The installed codec decodes replies too, while a scoped call waits for a request of the same type.
func TestInstalledScopesLendNothingToAnUnnamedMethodsReply(t *testing.T) {
	if !inOwnProcess(t) {
		return
	}
	g := &rig{T: t, r: rebuf.New(rebuf.WithMessageScopes(callMethod))}
	g.r.Install()
	g.start(handlers{call: echo})
	_, err := g.conn.NewStream(t.Context(), &grpc.StreamDesc{ClientStreams: true}, callMethod)
	g.must(err)
	testutil.Eventually(t, "the scoped call waits", func() bool { return g.ends.begun.Load() == 1 })
	backend := (&rig{T: t}).start(handlers{download: func(_ *blob, stream downloadStream) error { return stream.Send(newTree(1)) }})
	conn, err := grpc.NewClient(backend.conn.Target(), append(g.r.DialOptions(), insecureCredentials)...)
	g.must(err)
	defer conn.Close()
	stream, err := testpb.NewBlobsClient(conn).Download(t.Context(), new(blob))
	g.must(err)
	runtime.SetFinalizer(g.recv(stream).GetParts()[1], func(*blob) {}) // fatal for a part of a slab
}
