package scope

import (
	"context"

	"github.com/rebuf/rebuf/internal/address"
	"github.com/rebuf/rebuf/internal/block"
)

// A Shape says how a call's messages go in one direction.
type Shape uint8

const (
	// Unary is a unary call's, whose message lasts until its scope ends.
	Unary Shape = iota
	// OneMessage is that of a stream on which only one can arrive. That would be the last, which
	// stays valid for good, so it borrows nothing.
	OneMessage
	// ManyMessages is that of a stream, each of whose messages lasts until the next has arrived.
	ManyMessages
)

// StreamShape returns a stream's Shape, given whether many messages can arrive.
func StreamShape(many bool) Shape {
	if many {
		return ManyMessages
	}
	return OneMessage
}

// A Receiver lends memory to the messages that one call receives. One goroutine at a time uses it.
// The zero Receiver is that of a call that is not scoped, and its methods must not be called.
type Receiver struct {
	Method *Method

	scope             *Scope
	shape             Shape
	called, mayBorrow bool         // called means that it is a client's
	response          responseKind // that may come to hold what is received
	// flowing means that a message has arrived before. A first one is often the last too.
	flowing bool
	// latest is a separate allocation, so that the holdings do not keep the stream. It holds a stream's
	// message weakly, since that may then sit idle for hours.
	latest *entry
}

// NewReceiver returns the Receiver of a handler that receives its own requests.
func (r *Run) NewReceiver(shape Shape) Receiver {
	return r.Scope().newReceiver(r.Scope().method, shape)
}

func (s *Scope) newReceiver(m *Method, shape Shape) Receiver {
	r := Receiver{Method: m, scope: s, shape: shape, mayBorrow: shape == ManyMessages || shape == Unary && s.mayLend()}
	switch s.kind {
	case unaryRun, inUnaryRun:
		r.response = scopedResponse
	case inUnscopedCall:
		r.response = unscopedResponse
	default:
	}
	return r
}

// Admit counts a client's call of m, made with ctx, which carries s or nil. It returns the zero
// Receiver unless a scope may lend to the call from heap.
func (s *Scope) Admit(ctx context.Context, m *Method, shape Shape, heap *block.Heap, transport Transport) Receiver {
	m.Sides.Note(false)
	lender := s
	for lender != nil && lender.kind == outside {
		lender = lender.parent
	}
	if lender == nil {
		m.WithoutScope.Add(1)
	}
	if lender == nil || !m.Admit(heap) {
		return Receiver{}
	}
	r := lender.newReceiver(m, shape)
	r.called = true
	// A served call that began after the scope may outlive it.
	if lender != s || lender.predates(ctx, transport) {
		r.response, r.mayBorrow = unscopedResponse, shape == ManyMessages
	}
	if shape == Unary && r.mayBorrow && !lender.isOwn(ctx) {
		r.mayBorrow = false
		m.WithOwnCancellation.Add(1)
	}
	if shape != Unary {
		lender.held.mu.Lock()
		defer lender.held.mu.Unlock()
		lender.held.join(m)
	}
	return r
}

// isOwn reports whether ctx is s's own context, as far as replies go.
//
// A handler that gives a call a cancellation of its own may not wait for it, and the
// reply would then expire before it could even be copied. Adding values is harmless.
func (s *Scope) isOwn(ctx context.Context) bool {
	if s.kind == standalone || ctx == context.Context(s.own) {
		return true
	}
	done := ctx.Done()
	if done != s.own.Done() {
		return false
	}
	// An interceptor may have detached the handler's context, or tied it to the
	// server's lifetime. A background call's would then have the same channel.
	_, hasDeadline := s.own.Deadline()
	return done != nil && (hasDeadline || s.closable() || done == s.call.Done())
}

// Await comes before each receive, and reports whether the message may borrow. Received or Failed must follow.
func (r *Receiver) Await(message any) (borrows bool) {
	h := r.scope.held
	h.mu.Lock()
	defer h.mu.Unlock()
	if r.latest == nil || r.shape == Unary {
		r.latest = h.newEntry()
	}
	if r.shape != Unary {
		r.latest.ofStream, r.latest.response = true, r.response
		h.list(r.latest)
	}
	r.latest.awaited = address.Identify(message)
	h.file(r.latest, r.latest.awaited)
	return r.mayBorrow && r.lending() && !r.Method.IsOff(r.scope.heap)
}

// lending reports whether the messages will be recycled. The caller holds the lock.
func (r *Receiver) lending() bool {
	h := r.scope.held
	if r.shape == Unary {
		return h.lending()
	}
	h.heedOuterClaims()
	return !h.stopped && !h.abandoned
}

// Received takes over the memory that was lent to a message. That is nil unless rebuf's codec has
// filled it: an interceptor may have, with anybody's bytes, and the scope cannot vouch for those.
func (r *Receiver) Received(message any, memory block.List) {
	r.Method.countReceived(&memory)
	h := r.scope.held
	h.mu.Lock()
	defer h.mu.Unlock()
	r.latest.awaited = address.Identity{}
	switch {
	case r.shape != Unary:
		r.replaceLatest(message, &memory)
		return
	case r.called && r.response == unscopedResponse:
		r.Method.Outcomes[UnscopedHandler].Add(1)
	case r.called:
		h.join(r.Method)
	}
	// A reply that borrowed nothing is recorded only for Keep to know it.
	h.fill(r.latest, message, &memory, !r.called || r.scope.pins() && !memory.Empty())
}

// replaceLatest ends the life of a stream's message, and starts that of the next. The caller holds the lock.
func (r *Receiver) replaceLatest(message any, memory *block.List) {
	h, e := r.scope.held, r.latest
	lending, watched := r.lending(), r.scope.heap.FullWatcher() != nil
	if !lending {
		memory.Abandon()
	}
	if h.ended {
		return
	}
	// Servers read on to a closing message while they hold the last chunk. That breaks
	// the rule, so a watcher still sees an expiry. But nothing needs the memory yet.
	e.leftOver, e.finished = !lending || memory.Empty() && !watched, false
	switch previous := e.lot(); {
	case previous == nil || e.leftOver:
	case previous.kept:
		e.release(false)
	default:
		previous.memory.Release(false)
	}
	l := e.record(message, memory, watched)
	h.file(e, e.message)
	if r.flowing && !l.memory.Empty() {
		recent.pin(l)
	}
	r.flowing = true
}

// Failed ends a receive that returned an error, and abandons what was lent to it, since the program
// may still look at that. A stream's previous message stays valid.
func (r *Receiver) Failed(memory block.List) {
	r.Method.countReceived(&memory)
	memory.Abandon()
	r.scope.held.mu.Lock()
	r.latest.awaited = address.Identity{}
	r.scope.held.mu.Unlock()
	if r.called { // on a client, any error ends the call
		r.Finish()
	}
}

// Finish notes that a client's call is over. A unary one has had no reply. A stream's last message is
// recycled as soon as it has been kept and released.
func (r *Receiver) Finish() {
	r.scope.held.mu.Lock()
	defer r.scope.held.mu.Unlock()
	if r.shape == Unary {
		r.Method.Outcomes[Failed].Add(1)
	} else if r.latest != nil {
		r.latest.finished = true
		r.latest.releaseIfKept()
	}
}
