// Package core has a Recycler's state, and all that the adapters of different transports share: the
// steps that join scopes, the codec and the survey. Package grpcadapter is the adapter for grpc-go,
// and module rebufconnect the one for Connect.
//
// A transport gives a codec no context, so all that the codec has in common with an interceptor is
// the address of a message. Each kind of link is a table of those:
//
//   - receivers: a stream's message or a unary reply, while it is being received;
//   - requests: a unary request, from its decoding until its call collects it;
//   - responses: a unary response, from its handler's return until it is encoded;
//   - outgoing: a message whose sender needs to know how it was encoded;
//   - senders: any message that is about to be encoded, for statistics.
package core

import (
	"context"
	"log/slog"
	"sync"

	"google.golang.org/grpc"
	"google.golang.org/grpc/encoding"

	"github.com/rebuf/rebuf/internal/block"
	"github.com/rebuf/rebuf/internal/bufpool"
	"github.com/rebuf/rebuf/internal/check/sample"
	"github.com/rebuf/rebuf/internal/idle"
	"github.com/rebuf/rebuf/internal/linked"
	"github.com/rebuf/rebuf/internal/message"
	"github.com/rebuf/rebuf/internal/reclaim"
	"github.com/rebuf/rebuf/internal/scope"
	"github.com/rebuf/rebuf/internal/survey"
)

// A Recycler is what package rebuf's is defined on, so it exports no field. They are constant.
type Recycler struct {
	settings Settings
	heap     *block.Heap
	coder    *message.Coder
	made     *reclaim.Bytes           // for Make
	methods  map[string]*scope.Method // by full name
	links    *links                   // nil without scopes
	survey   *survey.Survey           // nil without one
	dryRun   *dryRun                  // nil without one
	codec    encoding.CodecV2
	// allocatedBefore is what the process had allocated when the Recycler was made.
	allocatedBefore int64

	delegated block.Counter
	logged    sync.Map // the keys of LogOnce
}

// links are those tables of the package comment that only scopes need.
type links struct {
	receivers linkTable[receiver]
	requests  requests
	responses linkTable[response]
	senders   marks
}

// New returns a Recycler. NewCodec makes the codec that the application may ask it for.
func New(s Settings, newCodec func(*Recycler) encoding.CodecV2) *Recycler {
	if change := override.Load(); change != nil {
		(*change)(&s)
	}
	if s.Pool == nil {
		config := bufpool.Defaults()
		config.FollowsHeap = len(s.Scoped) == 0 // payloads are then garbage, and collections frequent
		s.Pool = bufpool.New(config)
	}
	r := &Recycler{settings: s, methods: make(map[string]*scope.Method, len(s.Scoped))}
	r.allocatedBefore = idle.ReadMetric(allocatedMetric)
	var forPayloads *reclaim.Bytes
	r.made, forPayloads = s.newReclaim()
	r.heap = block.NewHeap(s.Pool, forPayloads, s.Watcher)
	r.coder = message.New(message.Config{Heap: r.heap, Threshold: s.Threshold, Bulk: s.BulkAllocation})
	for _, name := range s.Scoped {
		r.methods[name] = scope.NewMethod(name)
	}
	for _, name := range s.WholeMessages {
		r.methods[name].WholeMessages = true
	}
	if len(r.methods) > 0 {
		r.links = new(links)
	}
	s.announce(r.methods)
	if s.Survey {
		methods := r.methods
		r.survey = survey.New(func(name string) bool { return methods[name] != nil || linked.Find(name) != nil })
	}
	if sampler, samples := s.Watcher.(*sample.Sampler); samples && s.Survey {
		r.dryRun = newDryRun(sampler.DryRun(r.survey), s.Threshold)
	}
	r.codec = newCodec(r)
	return r
}

// Settings returns what the options set, which nobody may change.
func (r *Recycler) Settings() *Settings { return &r.settings }

// Heap returns the source of the Recycler's memory.
func (r *Recycler) Heap() *block.Heap { return r.heap }

// UserHeap returns the source of the memory that user code sees. That is nil, for
// ordinary memory, while gRPC's tracing keeps messages to show them later.
func (r *Recycler) UserHeap() *block.Heap {
	if grpc.EnableTracing {
		return nil
	}
	return r.heap
}

// Coder returns what encodes and decodes in that memory.
func (r *Recycler) Coder() *message.Coder { return r.coder }

// Codec returns what New's function made.
func (r *Recycler) Codec() encoding.CodecV2 { return r.codec }

// Made returns the source of Make's memory.
func (r *Recycler) Made() *reclaim.Bytes { return r.made }

// Methods returns the scoped methods by their full names. Nobody may change the map.
func (r *Recycler) Methods() map[string]*scope.Method { return r.methods }

// Survey returns nil if there is none.
func (r *Recycler) Survey() *survey.Survey { return r.survey }

const allocatedMetric = "/gc/heap/allocs:bytes"

// Allocated returns how many bytes the whole process has allocated since the Recycler was made.
func (r *Recycler) Allocated() uint64 {
	return uint64(idle.ReadMetric(allocatedMetric) - r.allocatedBefore)
}

// Delegated counts the messages that have gone to another codec.
func (r *Recycler) Delegated() *block.Counter { return &r.delegated }

// LogOnce gives the operator a warning, unless this Recycler has given it before.
func (r *Recycler) LogOnce(text string, attrs ...slog.Attr) {
	if _, logged := r.logged.LoadOrStore(text, true); !logged {
		slog.LogAttrs(context.Background(), slog.LevelWarn, "rebuf: "+text, attrs...)
	}
}
