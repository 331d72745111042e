// Package core has a Recycler's state, and all that the adapters of different transports share: the
// steps that join scopes, the codec and the survey. Package grpcadapter is the adapter for grpc-go,
// and module rebufconnect the one for Connect.
//
// A transport gives a codec no context, so all that the codec has in common with an interceptor is
// the address of a message. Each kind of link is a table of those:
//
//   - receivers: a stream's message or a unary reply, while it is being received;
//   - requests: a unary request, from its decoding until its call collects it;
//   - outgoing: a message that is being sent, or a response that waits to be;
//   - senders: any message that is about to be encoded, for statistics.
package core

import (
	"context"
	"log/slog"
	"slices"
	"sync"

	"google.golang.org/grpc"
	"google.golang.org/grpc/encoding"

	"github.com/rebuf/rebuf/internal/address"
	"github.com/rebuf/rebuf/internal/block"
	"github.com/rebuf/rebuf/internal/bufpool"
	"github.com/rebuf/rebuf/internal/check/sample"
	"github.com/rebuf/rebuf/internal/idle"
	"github.com/rebuf/rebuf/internal/linked"
	"github.com/rebuf/rebuf/internal/message"
	"github.com/rebuf/rebuf/internal/reclaim"
	"github.com/rebuf/rebuf/internal/scope"
	"github.com/rebuf/rebuf/internal/survey"
	"github.com/rebuf/rebuf/internal/table"
)

// A Handle is what package rebuf's Recycler is defined on, so it exports no field.
type Handle struct{ recycler Recycler }

// Open returns the state behind h, or nil if h is nil.
func (h *Handle) Open() *Recycler {
	if h == nil {
		return nil
	}
	return &h.recycler
}

// A Recycler is the state of one of package rebuf's. Its fields are constant.
type Recycler struct {
	Handle   *Handle
	Settings Settings
	Heap     *block.Heap
	Codec    encoding.CodecV2         // the one that the application may ask for; package rebuf sets it
	Made     *reclaim.Bytes           // for Make
	Methods  map[string]*scope.Method // the scoped ones, by full name
	Survey   *survey.Survey           // nil without one
	// Delegated counts the messages that have gone to another codec.
	Delegated block.Counter
	// AllocatedBefore is the value that AllocatedMetric had when the Recycler was made.
	AllocatedBefore int64

	coder     *message.Coder
	receivers *address.Map[receiver] // nil without scopes
	requests  *requests              // the same
	senders   *address.Map[sender]   // the same
	dryRun    *dryRun                // nil without one
	logged    sync.Map               // the keys of LogOnce
}

// AllocatedMetric is the runtime's count of all the bytes that the process has allocated.
const AllocatedMetric = "/gc/heap/allocs:bytes"

// New returns a Recycler.
func New(s Settings) *Recycler {
	if change := override.Load(); change != nil {
		(*change)(&s)
	}
	if s.Pool == nil {
		config := bufpool.Defaults()
		config.FollowsHeap = len(s.Scoped) == 0 // payloads are then garbage, and collections frequent
		s.Pool = bufpool.New(config)
	}
	handle, methods := new(Handle), make(map[string]*scope.Method, len(s.Scoped))
	r := handle.Open()
	r.Handle, r.Settings, r.Methods, r.AllocatedBefore = handle, s, methods, idle.ReadMetric(AllocatedMetric)
	var forPayloads *reclaim.Bytes
	r.Made, forPayloads = s.newReclaim()
	r.Heap = block.NewHeap(s.Pool, forPayloads, s.Watcher)
	r.coder = message.New(r.Heap, s.Threshold, s.BulkAllocation)
	for _, name := range s.Scoped {
		methods[name] = &scope.Method{Method: block.Method{Name: name}, WholeMessages: slices.Contains(s.WholeMessages, name)}
	}
	if len(methods) > 0 {
		r.receivers, r.requests, r.senders = new(address.Map[receiver]), new(requests), new(address.Map[sender])
	}
	if s.Follow != nil {
		s.Follow(methods)
	} else if len(methods) > 0 {
		scopedUnchecked.Store(true)
	}
	if s.Survey {
		r.Survey = &survey.Survey{IsOwn: func(name string) bool { return methods[name] != nil || linked.Find(name) != nil }}
	}
	if sampler, samples := s.Watcher.(*sample.Sampler); samples && s.Survey {
		r.dryRun = &dryRun{sampler: sampler}
	}
	return r
}

// UserHeap returns the source of the memory that user code sees. That is nil, for ordinary memory,
// if r is nil, and while gRPC's tracing keeps messages to show them later.
func (r *Recycler) UserHeap() *block.Heap {
	if r == nil || grpc.EnableTracing {
		return nil
	}
	return r.Heap
}

// Coder returns what encodes and decodes in r's memory.
func (r *Recycler) Coder() *message.Coder { return r.coder }

// TypeOf returns v's Type, or nil if v must go to the application's codec: it is foreign, or the
// kill switch has everything off.
func (r *Recycler) TypeOf(v any) *table.Type {
	if r.Heap.Off() {
		return nil
	}
	return table.Of(v)
}

// LogOnce gives the operator a warning, unless this Recycler has given it before.
func (r *Recycler) LogOnce(text string, attrs ...slog.Attr) {
	if _, logged := r.logged.LoadOrStore(text, true); !logged {
		slog.LogAttrs(context.Background(), slog.LevelWarn, "rebuf: "+text, attrs...)
	}
}
