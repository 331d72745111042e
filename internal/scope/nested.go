package scope

import "context"

// A unary handler may return what it borrowed from a scope of its own making, and
// a deferred Close runs before that is encoded. That must be safe whether or not
// the handler's method is scoped, and whatever the kill switch says.

// New returns a Scope, which the caller closes, and a context that carries it. With
// a nil owner it lends nothing, but still hides its parent and passes Abandon on.
func New(ctx context.Context, owner Owner, transport Transport) (context.Context, *Scope) {
	c := new(struct {
		carrier
		held holdings
	})
	s := Scope{owner: owner, held: &c.held, parent: Carried(ctx)}
	if owner != nil {
		s.heap = owner.UserHeap()
	}
	if s.parent != nil {
		s.call, c.held.outerClaims = s.parent.call, s.parent.held.claimCounts()
	}
	s.kind = nestedKind(ctx, s.parent, transport)
	if (s.kind == inCall || s.kind == inUnaryRun) && s.parent.owner == owner {
		s.method = s.parent.method
	}
	c.held.claimsAtStart = c.held.outerClaims.sumDirect()
	if watcher := s.heap.FullWatcher(); watcher != nil {
		s.closed = watcher.Scope()
	}
	c.carry(ctx, s)
	return &c.carrier, &c.scope
}

// nestedKind returns the kind of a new scope whose context carried parent.
func nestedKind(ctx context.Context, parent *Scope, transport Transport) kind {
	for parent != nil && parent.closable() {
		parent = parent.parent
	}
	method, served := transport(ctx)
	switch {
	case parent == nil && !served:
		return standalone
	case parent == nil || parent.kind == outside:
		return inUnscopedCall
	case served && method != parent.call.Name: // a call that is tunnelled through the handler's
		return inUnscopedCall
	case parent.kind == streamRun:
		return inCall
	}
	parent.held.mu.Lock()
	defer parent.held.mu.Unlock()
	// The handler of a failed call may run on, behind an interceptor that gave up on it.
	if parent.call.running == 0 && !parent.call.failed {
		return inCall
	}
	return inUnaryRun
}

// Close ends a Scope from New. It does nothing to other kinds.
func (s *Scope) Close() {
	if s.absent() || !s.closable() {
		return
	}
	s.held.mu.Lock()
	s.held.heedOuterClaims()
	if s.kind == inUnaryRun {
		s.passToCall()
	}
	s.held.end(s.heap, false)
	s.held.mu.Unlock()
	if s.closed != nil {
		s.closed()
	}
}

// passToCall moves what s holds to its Call, but for the latest messages of streams. The caller
// holds s's lock.
func (s *Scope) passToCall() {
	from, to := s.held, &s.call.held
	to.mu.Lock()
	defer to.mu.Unlock()
	if to.stopped { // a goroutine passed its result on first, and the response may be waiting still
		s.call.releaseWhenCollected(&from.wraps)
		if from.holdsMemory() {
			from.abandon(UnscopedHandler)
		}
		return
	}
	from.wraps.MoveTo(&to.wraps)
	to.index.shared += from.index.shared
	for _, e := range from.entries {
		l := e.lot()
		if l == nil || e.ofStream {
			continue
		}
		if l.arena != nil { // nothing will use the rest of it
			l.memory.Weight += l.arena.Unused()
		}
		moved := to.adopt(l)
		moved.message, moved.shared, *e = e.message, e.shared, entry{}
		to.fileAll(moved)
	}
}
