// Package rebuf stops gRPC services from turning their messages into garbage.
// It plugs into unmodified grpc-go, works on ordinary generated protobuf types,
// and changes nothing on the wire.
//
// It has three levels:
//
//   - Exact: [Recycler.Install] brings a quicker codec and a better pool. It asks
//     nothing of your code, and messages behave as under stock gRPC.
//   - Bulk: [WithBulkAllocation] also allocates a message's small parts together.
//     Nothing expires, but a part must not be given a finalizer.
//   - Scoped: a [Scope] lends recycled memory to the calls of the methods named in
//     [WithScopes] or [WithMessageScopes], on the servers and connections that have
//     [Recycler.ServerOptions] and [Recycler.DialOptions]. It is valid for a stated time.
//
// [WithSurvey] shows which methods are worth a scope. At any level, a [Buffer] is counted
// memory that is sent without a copy.
//
// A payload is a bytes field of at least 1 KiB, by default. One of 16 KiB or more is
// received at a multiple of 64 bytes. Strings are always ordinary Go memory.
package rebuf

import (
	"context"

	"google.golang.org/grpc"
	"google.golang.org/grpc/encoding"

	"github.com/rebuf/rebuf/internal/block"
	"github.com/rebuf/rebuf/internal/core"
	"github.com/rebuf/rebuf/internal/grpcadapter"
	"github.com/rebuf/rebuf/pool"
)

// A Recycler holds a pool and the codec that uses it. One can serve any number
// of servers and clients at once, and it needs no closing.
//
// A nil *Recycler means off: its options are empty, its scopes lend nothing, and
// its buffers are ordinary memory.
type Recycler core.Handle

func (r *Recycler) inner() *core.Recycler { return (*core.Handle)(r).Open() }

// New returns a Recycler. With no options it has no scopes, and so lends nothing. It
// reads the environment variable that [Recycler.Disable] describes.
func New(opts ...Option) *Recycler {
	var c config
	for _, opt := range opts {
		opt(&c)
	}
	state := core.New(c)
	state.Codec = grpcadapter.NewCodec(state)
	warnOfMisspellings(state.Methods)
	r := (*Recycler)(state.Handle)
	r.applyEnvironment()
	return r
}

// Install turns rebuf on for the whole process, the clients and servers inside other libraries
// included. It registers r's codec for protobuf, and makes its pool gRPC's default. Like gRPC's
// other registrations, it is only safe before anything uses gRPC: in init, or at the start of main.
//
// It overrides nothing. A codec or a pool that an option names, and every other content subtype,
// work as before. A registered "proto" codec of the application's stays too, unless r has scopes
// or [WithForcedCodec]. If there is such a codec, or a default pool of the application's, Install
// sets no pool.
//
// Scopes, a survey and Buffers also need [Recycler.ServerOptions] or [Recycler.DialOptions].
func (r *Recycler) Install() {
	if r != nil {
		grpcadapter.Install(r.inner())
	}
}

// RecyclerFrom returns the Recycler of the server that is handling ctx's call, or of the
// [Recycler.NewScope] that ctx comes from, whichever is the inner. Otherwise it returns
// nil, which is safe to use.
//
// It works in every handler of a server that has [Recycler.ServerOptions], scoped or not.
// An interceptor that runs outside rebuf's may get nil.
func RecyclerFrom(ctx context.Context) *Recycler {
	if owner := core.OwnerOf(ctx); owner != nil {
		return (*Recycler)(owner.Handle)
	}
	return nil
}

// ServerOptions returns the options that give a server's calls their scopes, count them for a
// survey, and keep what they send from being recycled too soon. They chain interceptors, which
// are best placed last: give these options after those that chain your own. With scopes or a
// survey they also add a stats handler.
//
// Call [Recycler.Install] first. If r has scopes or [WithForcedCodec] and is not installed, the
// options force its codec and pool instead, and log that once. Otherwise they force nothing.
func (r *Recycler) ServerOptions() []grpc.ServerOption {
	if r == nil {
		return nil
	}
	return grpcadapter.ServerOptions(r.inner())
}

// DialOptions is [Recycler.ServerOptions] for a client connection. Give them after the options
// that chain your own interceptors. Even if they force r's codec, a call that names a codec or a
// content subtype keeps it.
func (r *Recycler) DialOptions() []grpc.DialOption {
	if r == nil {
		return nil
	}
	return grpcadapter.DialOptions(r.inner())
}

// Codec returns r's codec, named "proto". It hands values that protoc-gen-go did
// not generate, dynamicpb aside, to the "proto" codec that is registered with gRPC.
// It looks that up once, at the first such value. While everything is disabled, it hands on all values.
func (r *Recycler) Codec() encoding.CodecV2 {
	if r == nil {
		return grpcadapter.Registered()
	}
	return r.inner().Codec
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
	return grpcadapter.AppendCodec(r.inner(), name, marshal, unmarshal)
}

// userHeap returns the source of the memory that user code sees, or nil for ordinary memory.
func (r *Recycler) userHeap() *block.Heap { return r.inner().UserHeap() }
