// Package rebuf stops gRPC services from turning their messages into garbage.
// It plugs into unmodified grpc-go, works on ordinary generated protobuf types,
// and changes nothing on the wire.
//
// It has three parts, each useful without the others:
//
//   - [Recycler.ServerOptions] and [Recycler.DialOptions] bring a better pool and
//     codec. They ask nothing of your code: messages behave as under stock gRPC.
//   - A [Scope] lends recycled memory to the calls of the methods named in
//     [WithScopes] or [WithMessageScopes]. Their payloads, or their whole messages,
//     are valid for a stated time.
//   - A [Buffer] is counted memory. Once frozen, it is sent without a copy.
//
// [WithSurvey] shows which methods are worth a scope.
//
// A payload is a bytes field of at least 1 KiB, by default. One of 16 KiB or more is
// received at a multiple of 64 bytes. Strings are always ordinary Go memory.
package rebuf

import (
	"context"

	"google.golang.org/grpc"
	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/experimental"

	"github.com/rebuf/rebuf/internal/adapter"
	"github.com/rebuf/rebuf/internal/block"
	"github.com/rebuf/rebuf/internal/codec"
	"github.com/rebuf/rebuf/internal/intercept"
	"github.com/rebuf/rebuf/internal/payload"
	"github.com/rebuf/rebuf/internal/poolconfig"
	"github.com/rebuf/rebuf/internal/scope"
	"github.com/rebuf/rebuf/pool"
)

// A Recycler holds a pool and the codec that uses it. One can serve any number
// of servers and clients at once, and it needs no closing.
//
// A nil *Recycler means off: its options are empty, its scopes lend nothing, and
// its buffers are ordinary memory.
type Recycler struct {
	pool         *pool.Pool
	heap         *block.Heap
	engine       *codec.Engine
	codec        *codec.Codec
	interceptors *adapter.Config
	withoutCodec bool
	bulk         bool
	scoped       map[string]*scope.Method // by full name; constant after New
}

func init() {
	adapter.ConfigOf = func(r any) *adapter.Config { return r.(*Recycler).interceptors }
}

// New returns a Recycler. With no options it has no scopes, and so lends nothing. It
// reads the environment variable that [Recycler.Disable] describes.
func New(opts ...Option) *Recycler {
	c := config{NewReclaim: defaultReclaim}
	for _, opt := range opts {
		opt(&c)
	}
	c.ApplyOverride()
	if c.Pool == nil {
		// Without scopes, payloads are garbage and collections are frequent.
		c.Pool, _ = pool.New(poolconfig.FollowHeap(len(c.Scoped) == 0).(pool.Option)) // which cannot fail
	}
	r := &Recycler{
		pool: c.Pool, heap: block.NewHeap(c.Pool, c.NewReclaim(), c.Watcher),
		withoutCodec: c.WithoutCodec, bulk: c.BulkTransport,
		scoped: make(map[string]*scope.Method, len(c.Scoped)),
	}
	for _, name := range c.Scoped {
		r.scoped[name] = scope.NewMethod(name)
	}
	for _, name := range c.WholeMessages {
		r.scoped[name].WholeMessages = true
	}
	r.heap.Owner = r
	warnOfMisspellings(r.scoped)
	c.Announce(r.scoped)
	traffic, dryRun := r.newSurvey(&c)
	r.engine = codec.NewEngine(codec.Config{
		Config: payload.Config{
			Heap: r.heap, Budget: poolconfig.BudgetOf(c.Pool),
			Threshold: c.Threshold, VTProto: c.VTProto, VTAliasing: c.VTAliasing,
		},
		Lends: len(r.scoped) > 0, Surveys: c.Survey, DryRun: dryRun,
	})
	r.interceptors = &adapter.Config{
		Heap: r.heap, Engine: r.engine, Methods: r.scoped, Survey: traffic, WithoutCodec: c.WithoutCodec,
	}
	r.codec = r.engine.Codec(codec.Anywhere)
	r.applyEnvironment()
	return r
}

// RecyclerFrom returns the Recycler of the server that is handling ctx's call, or of the
// [Recycler.NewScope] that ctx comes from, whichever is the inner. Otherwise it returns
// nil, which is safe to use.
//
// It works in every handler of a server that has [Recycler.ServerOptions], scoped or not.
// An interceptor that runs outside rebuf's may get nil.
func RecyclerFrom(ctx context.Context) *Recycler {
	r, _ := ctx.Value(scope.OwnerKey{}).(*Recycler)
	return r
}

// ServerOptions returns the options that make a server use r.
//
// They force r's codec in place of any that earlier options forced; see [WithoutCodec].
// With no scopes, threshold or vtprotobuf option, a "proto" codec that you have
// registered stays in use, and a registered "json" one keeps r's off the server.
// Otherwise r's codec takes every call, whatever its content subtype, and logs once what
// it replaces.
//
// They chain interceptors, which are best placed last: give these options after those
// that chain your own. With scopes they also add a stats handler.
func (r *Recycler) ServerOptions() []grpc.ServerOption {
	if r == nil {
		return nil
	}
	opts := []grpc.ServerOption{experimental.BufferPool(r.heap)}
	if !r.withoutCodec && r.engine.ForcesOnServers() {
		opts = append(opts, grpc.ForceServerCodecV2(r.engine.Codec(codec.Server)))
	}
	if r.bulk {
		opts = append(opts, grpc.ReadBufferSize(bulkBufferSize), grpc.WriteBufferSize(bulkBufferSize))
	}
	return append(opts, intercept.ServerOptions(r.interceptors)...)
}

// DialOptions returns the options that make a client connection use r.
//
// A call that names a codec or a content subtype keeps it; the others use r's, or
// the registered one, as [Recycler.ServerOptions] describes. If an interceptor of
// yours names one, give these options after it.
func (r *Recycler) DialOptions() []grpc.DialOption {
	if r == nil {
		return nil
	}
	opts := append(intercept.DialOptions(r.interceptors), experimental.WithBufferPool(r.heap))
	if r.bulk {
		opts = append(opts, grpc.WithReadBufferSize(bulkBufferSize), grpc.WithWriteBufferSize(bulkBufferSize))
	}
	return opts
}

// Codec returns r's codec, named "proto". It hands values that protoc-gen-go did
// not generate, dynamicpb aside, to the codec that is registered with gRPC when
// it meets the first. While everything is disabled, it hands on all values.
func (r *Recycler) Codec() encoding.CodecV2 {
	if r == nil {
		return codec.Registered()
	}
	return r.codec
}

// AppendCodec returns a codec for another format, such as JSON or FlatBuffers,
// that encodes into recycled buffers. The name is its content subtype.
//
// Marshal appends v's encoding to dst, and must not keep dst. It may return other
// memory instead, which is copied. Unmarshal gets data that v may keep.
// AppendCodec panics if the name is empty or a function is nil.
func (r *Recycler) AppendCodec(
	name string,
	marshal func(dst []byte, v any) ([]byte, error),
	unmarshal func(data []byte, v any) error,
) encoding.CodecV2 {
	if name == "" || marshal == nil || unmarshal == nil {
		panic("rebuf: AppendCodec needs a name and both functions")
	}
	if r == nil {
		r = New(WithPool(pool.Nop()))
	}
	return r.engine.AppendCodec(name, marshal, unmarshal)
}

// Install makes r's codec and pool gRPC's defaults for the whole process. That
// reaches the clients and codecs inside other libraries, and from grpc-go v1.86.0
// their servers' transports. It enables no scopes. Like gRPC's other registrations, it is
// only safe during init.
func (r *Recycler) Install() {
	if r == nil {
		return
	}
	encoding.RegisterCodecV2(r.engine.Codec(codec.Installed))
	experimental.SetDefaultBufferPool(r.heap.Clearing())
}

// userHeap returns the source of the memory that user code sees, or nil for ordinary memory.
func (r *Recycler) userHeap() *block.Heap {
	if r == nil {
		return nil
	}
	return r.interceptors.UserHeap()
}
