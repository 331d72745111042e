package scope

import (
	"context"
)

// A Run is one pass through one of rebuf's server interceptors. To a Run, the
// interceptors further in are part of the handler.
type Run struct{ own carrier }

// Enter starts run, which is zero, for a handler of m that would get ctx. It reports
// false if the handler gets no scope. Otherwise Return must follow.
func (c *Call) Enter(ctx context.Context, run *Run, m *Method, owner Owner) bool {
	if !c.mayBeScoped {
		return false
	}
	heap := owner.UserHeap()
	s := Scope{kind: streamRun, owner: owner, heap: heap, held: &c.held, parent: Carried(ctx), call: c, method: m}
	if c.unary {
		s.kind = unaryRun
	}
	run.own.carry(ctx, s)

	c.held.mu.Lock()
	defer c.held.mu.Unlock()
	if !c.admit(m, heap) {
		c.held.abandon(Disabled)
		return false
	}
	c.running++
	if c.lender == nil {
		c.lender = &run.own.scope
		c.countRequest(m)
	}
	return true
}

func (c *Call) countRequest(m *Method) {
	if c.request == nil {
		return
	}
	if held := c.request.contents(); held != nil {
		m.countReceived(&held.memory)
	}
}

// Context returns the handler's context.
func (r *Run) Context() context.Context { return &r.own }

// AddScope returns a child of ctx that carries the handler's Scope.
func (r *Run) AddScope(ctx context.Context) context.Context {
	return context.WithValue(ctx, scopeKey{}, r.Scope())
}

// Scope returns the handler's Scope.
func (r *Run) Scope() *Scope { return &r.own.scope }

// Call returns the Call that r is part of.
func (r *Run) Call() *Call { return r.own.scope.call }

// Judge returns the outcome of a handler that had ctx, and has returned err. After an error
// or a cancellation, its goroutines may well be running still.
func Judge(ctx context.Context, err error) Outcome {
	switch {
	case ctx.Err() != nil:
		return Canceled
	case err != nil:
		return Failed
	}
	return Recycled
}

// Return ends r. It reports whether a unary call holds memory that must wait for the
// response. If so, Call.Respond must follow, or the memory is abandoned.
func (r *Run) Return(outcome Outcome) (waits bool) {
	c := r.own.scope.call
	c.held.mu.Lock()
	defer c.held.mu.Unlock()
	c.running--
	if outcome != Recycled {
		c.fail(outcome)
	}
	waits = c.unary && !c.failed && (c.held.holdsMemory() || c.held.wraps != nil)
	if c.running > 0 {
		return waits
	}
	c.held.stopped = true
	if !waits {
		// Counting the call now, and not at End, shows it to whoever has its status.
		c.held.settle(r.own.scope.heap)
	}
	return waits
}
