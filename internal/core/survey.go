package core

import (
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/proto"

	"github.com/rebuf/rebuf/internal/check/sample"
	"github.com/rebuf/rebuf/internal/survey"
	"github.com/rebuf/rebuf/internal/table"
)

// A survey acts out a scope's lifetimes. Where a message would expire, it counts the saving,
// and starts to watch the dry run's memory. A message that never would is just dropped.

// unaryLifetime is how long a unary call's message is taken to stay in use. No Close says that of a reply.
const unaryLifetime = time.Second

// A dryRun watches a few messages as if they had been borrowed.
type dryRun struct {
	sampler *sample.Sampler
	chosen  handoff[*sample.Message]
}

// decodeForDryRun reports whether it has chosen m, and filled it. It uses exact objects: in a chunk,
// a part that the program has dropped would look kept.
func (r *Recycler) decodeForDryRun(data mem.BufferSlice, m proto.Message, t *table.Type) bool {
	if !r.dryRun.sampler.Chooses() {
		return false
	}
	_, decoded := table.Decode(t, data, m, &table.DecodeOptions{Pool: r.Heap, MinAllocation: sample.MinAllocation})
	if decoded {
		r.dryRun.chosen.put(m, r.dryRun.sampler.NewMessage(m, t, r.coder.Threshold))
	}
	return decoded
}

// A SurveyedCall counts the messages of one call. It is safe for concurrent use.
type SurveyedCall struct {
	recycler      *Recycler
	method        *survey.Method
	unary, served bool

	mu sync.Mutex // guards the rest, which describes the message that has yet to expire
	// These are what each kind of scope would have lent it. Watched is nil unless the dry run chose it.
	payloadScope, messageScope int
	watched                    *sample.Message
}

// BeginSurvey counts a call of m in c, which is zero. Served means that the program handles it.
func (r *Recycler) BeginSurvey(c *SurveyedCall, m *survey.Method, unary, served bool) {
	c.recycler, c.method, c.unary, c.served = r, m, unary, served
	m.Sides.Note(served)
	m.Calls.Add(1)
}

// Sent counts a message that has gone, whose encoding had the given size.
func (c *SurveyedCall) Sent(v any, size int) {
	if c.recycler.Heap.Off() {
		return
	}
	if size <= c.recycler.coder.Threshold { // so it has no payload to look for
		v = nil
	}
	c.method.Sent.Add(v, size, c.recycler.coder.Threshold)
}

// Received counts a message that has just arrived, whose encoding had the given size. On a stream,
// the one before it expires. Lendable means that a scope could lend to the call's encoding.
func (c *SurveyedCall) Received(v any, size int, lendable bool) {
	r, m := c.recycler, c.method
	if r.Heap.Off() {
		return
	}
	// This comes first, since measuring may take long enough for a collection to take the sample.
	var watched *sample.Message
	if r.dryRun != nil {
		watched = r.dryRun.chosen.take(v)
	}
	sizes := m.Received.Add(v, size, r.coder.Threshold)
	m.ReceivedMessages.Add(1)
	if !lendable || m.Name == survey.Other {
		return
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	replaceHeld(&c.payloadScope, sizes.Payloads, &m.PayloadSaving)
	replaceHeld(&c.messageScope, sizes.Payloads+sizes.Rest, &m.MessageSaving)
	c.watched.Expire(m.Name, &m.DryRun, false, 0)
	c.watched = nil
	// While gRPC's tracing keeps messages, scopes lend nothing, so keeping is no fault.
	if r.Methods[m.Name] == nil && r.UserHeap() != nil {
		c.watched = watched
	}
}

// replaceHeld makes next the bytes that a stream holds, and counts those that that recycles. A
// message that borrows nothing leaves the one before it alone.
func replaceHeld(held *int, next int, saved *atomic.Uint64) {
	if next > 0 {
		saved.Add(uint64(*held))
		*held = next
	}
}

// End ends the call. If it is a unary one that has succeeded, its message expires.
func (c *SurveyedCall) End(succeeded bool) {
	if !c.unary || !succeeded {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.method.PayloadSaving.Add(uint64(c.payloadScope))
	c.method.MessageSaving.Add(uint64(c.messageScope))
	c.watched.Expire(c.method.Name, &c.method.DryRun, c.served, unaryLifetime)
	c.payloadScope, c.messageScope, c.watched = 0, 0, nil
}
