package scope

import (
	"context"
)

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
		s.call = s.parent.call
	}
	s.kind = nestedKind(ctx, s.parent, transport)
	if (s.kind == inCall || s.kind == inUnaryRun) && s.parent.owner == owner {
		s.method = s.parent.method
	}
	s.claimsAtStart = s.outerClaims()
	if watcher := s.heap.Watcher(); watcher != nil {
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
	case served && method != parent.call.name: // a call that is tunnelled through the handler's
		return inUnscopedCall
	case parent.kind == streamRun || parent.call.handlerSucceeded():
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
	s.heedOuterClaims()
	if s.kind == inUnaryRun {
		s.passToCall()
	}
	s.recycle()
	s.held.mu.Unlock()
	if s.closed != nil {
		s.closed()
	}
}

// passToCall moves what s holds to its Call. The caller holds s's lock.
func (s *Scope) passToCall() {
	from, to := s.held, &s.call.held
	to.mu.Lock()
	defer to.mu.Unlock()
	if to.stopped {
		// A goroutine passed its result on first. The response may be waiting still.
		if from.holdsMemory() {
			from.abandon(UnscopedHandler)
		}
		from.wraps = nil // so that their cleanup releases them, once the call is gone
		return
	}
	from.moveTo(to)
	if from.wraps != nil {
		from.wraps.moveTo(s.call.scope.heldWraps())
	}
}
