// Package grpcadapter joins a Recycler to grpc-go: its codec, its pool, its interceptors and its
// stats handlers. It is the only package that knows in what order grpc-go runs those. For a served
// unary call, that is:
//
//	TagRPC, Begin, Unmarshal, InPayload, interceptors, Marshal, OutPayload, End
//
// Only a stats handler sees both ends of that, so a server with scopes has one, and it
// alone begins and ends a scope.Call. An unknown method has a TagRPC and nothing more.
// Marshal and OutPayload are skipped after an error, and OutPayload after a cancellation.
package grpcadapter

import (
	"fmt"
	"log/slog"
	"reflect"
	"sync/atomic"

	"google.golang.org/grpc"
	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/experimental"
	"google.golang.org/grpc/mem"

	"github.com/rebuf/rebuf/internal/block"
	"github.com/rebuf/rebuf/internal/core"
	"github.com/rebuf/rebuf/internal/stock"
)

// This file decides where a Recycler's codec and pool go.
//
// A server has one codec and one pool, the last option wins, and no option can see the earlier ones.
// A forced codec cannot see a call's content subtype either. Registration has neither problem: it
// yields to every option and every subtype. So rebuf forces nothing unless the program asks for its
// codec and has not installed it.

// installed is the Recycler whose codec was registered last, or nil.
var installed atomic.Pointer[core.Recycler]

// Install registers r's codec and makes its pool gRPC's default, as far as that overrides nothing
// that the application has chosen.
func Install(r *core.Recycler) {
	if installed.Load() == r {
		return
	}
	replaced := Registered()
	if ours, ok := replaced.(*codec); ok && ours.role == installedRole && !ours.recycler.Settings.AsksForCodec() {
		replaced = ours.earlier // an earlier Install that asked for nothing gives way
	}
	switch {
	case isStock(replaced):
	case !r.Settings.AsksForCodec():
		r.LogOnce(`Install has left the registered "proto" codec in place; to replace it, use rebuf.WithForcedCodec`,
			slog.String("codec", typeName(replaced)))
		return
	default:
		r.LogOnce(`Install has replaced the registered "proto" codec for generated messages`,
			slog.String("replaced", typeName(replaced)))
	}
	if maySetPool() {
		experimental.SetDefaultBufferPool(pool{Heap: r.Heap})
	}
	encoding.RegisterCodecV2(newCodec(r, installedRole))
	installed.Store(r)
}

// maySetPool reports false if the application has a default pool or a registered codec of its own.
// That codec may rely on what the pool does with its buffers, as one that aliases them does.
func maySetPool() bool {
	current := mem.DefaultBufferPool()
	_, isRebufs := current.(pool)
	// Comparing interfaces would panic if both held the same type of func or map.
	isStockPool := reflect.ValueOf(current).Comparable() && current == stock.Pool
	registered := Registered()
	for {
		ours, ok := registered.(*codec)
		if !ok {
			return (isRebufs || isStockPool) && isStock(registered)
		}
		registered = ours.earlier
	}
}

// forces reports whether r's options force its codec. It logs what the operator should know of that.
func forces(r *core.Recycler) bool {
	switch s := r.Settings; {
	case s.WithoutCodec || installed.Load() == r:
		return false
	case !s.AsksForCodec():
		r.LogOnce("the options alone leave gRPC's codec and pool as they are; " +
			"to turn rebuf on, call Install from init, or use rebuf.WithForcedCodec")
		return false
	}
	var attrs []slog.Attr
	if registered := Registered(); !isStock(registered) {
		attrs = append(attrs, slog.String("replaced", typeName(registered)))
	}
	r.LogOnce("the options force rebuf's codec and pool over earlier options and every content subtype; "+
		"to force nothing, call Install from init", attrs...)
	return true
}

// bulkBufferSize is where larger socket reads and writes stop paying.
const bulkBufferSize = 256 << 10

// ServerOptions returns the options that make a server use r.
func ServerOptions(r *core.Recycler) (opts []grpc.ServerOption) {
	forced := forces(r)
	if forced {
		opts = append(opts, grpc.ForceServerCodecV2(newCodec(r, serverRole)))
	}
	if forced && maySetPool() {
		opts = append(opts, experimental.BufferPool(pool{r.Heap, true}))
	}
	if r.Settings.BulkTransport {
		opts = append(opts, grpc.ReadBufferSize(bulkBufferSize), grpc.WriteBufferSize(bulkBufferSize))
	}
	s := server{r}
	if len(r.Methods) > 0 {
		opts = append(opts, grpc.StatsHandler(newCallTracker(r)))
	}
	if r.Survey != nil {
		opts = append(opts, grpc.StatsHandler(&surveyor{surveyKey: surveyKey{recycler: r, served: true}}))
	}
	return append(opts, grpc.ChainUnaryInterceptor(s.interceptUnary), grpc.ChainStreamInterceptor(s.interceptStream))
}

// DialOptions returns the options that make a client connection use r.
func DialOptions(r *core.Recycler) (opts []grpc.DialOption) {
	c := &client{Recycler: r}
	if forces(r) {
		c.forceCodec = grpc.ForceCodecV2(newCodec(r, clientRole))
	}
	if c.forceCodec != nil && maySetPool() {
		opts = append(opts, experimental.WithBufferPool(pool{r.Heap, true}))
	}
	if r.Settings.BulkTransport {
		opts = append(opts, grpc.WithReadBufferSize(bulkBufferSize), grpc.WithWriteBufferSize(bulkBufferSize))
	}
	if r.Survey != nil {
		opts = append(opts, grpc.WithStatsHandler(&surveyor{surveyKey: surveyKey{recycler: r}}))
	}
	return append(opts, grpc.WithChainUnaryInterceptor(c.interceptUnary), grpc.WithChainStreamInterceptor(c.interceptStream))
}

// A pool is a heap as gRPC sees it. Any code may use the default one, so that clears every buffer.
type pool struct {
	*block.Heap
	// forced means that only its Recycler's own servers and connections use it.
	forced bool
}

// Get leaves a forced pool's buffer for a frame uncleared, since gRPC overwrites it. The larger ones
// that gRPC takes are for decompressors to fill, and those are other parties' code.
func (p pool) Get(n int) *[]byte {
	const maxFrame = 16 << 10
	if p.Off() || p.forced && n <= maxFrame {
		return p.Heap.Get(n)
	}
	return p.Pool.Get(n)
}

// isStock reports whether c is gRPC's own protobuf codec.
func isStock(c encoding.CodecV2) bool { return packageOf(c) == "google.golang.org/grpc/encoding/proto" }

// packageOf returns the path of the package that defines v's type, or what that points to.
func packageOf(v any) string {
	t := reflect.TypeOf(v)
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	return t.PkgPath()
}

func typeName(c encoding.CodecV2) string {
	if b, ok := c.(bridge); ok {
		return fmt.Sprintf("%T", b.Codec)
	}
	return fmt.Sprintf("%T", c)
}
