package scope

import (
	"cmp"
	"context"
	"slices"
)

// A Run is one pass through one of rebuf's server interceptors. To a Run, the
// interceptors further in are part of the handler.
type Run struct{ own carrier }

// Enter starts r, which is zero, for a handler of m that would get ctx. It reports
// false if the handler gets no scope. Otherwise Handle must follow.
func (r *Run) Enter(ctx context.Context, m *Method, owner Owner) bool {
	m.Sides.Note(true)
	c, heap := CallOf(ctx), owner.UserHeap()
	if c == nil { // recycling was off, or an interceptor has dropped the context's values
		return m.Admit(nil)
	}
	if !c.mayBeScoped {
		return false
	}
	c.held.mu.Lock()
	defer c.held.mu.Unlock()
	if !slices.Contains(c.counted, m) {
		c.counted = append(c.counted, m)
		if m.Admit(heap) {
			c.held.join(m)
		}
	}
	if m.IsOff(heap) {
		c.held.abandon(Disabled)
		return false
	}
	s := Scope{kind: streamRun, owner: owner, heap: heap, held: &c.held, parent: Carried(ctx), call: c, method: m}
	if c.Unary {
		s.kind = unaryRun
	}
	r.own.carry(ctx, s)
	c.running++
	if c.lender == nil && c.request != nil && c.request.hasMemory() {
		m.countReceived(&c.request.lot().memory)
	}
	c.lender = cmp.Or(c.lender, r.Scope())
	return true
}

// Context returns the handler's context.
func (r *Run) Context() context.Context { return &r.own }

// Scope returns the handler's Scope.
func (r *Run) Scope() *Scope { return &r.own.scope }

// Call returns the Call that r is part of.
func (r *Run) Call() *Call { return r.own.scope.call }

// Handle runs the handler, and ends r however that ends. It reports whether a unary call holds memory
// that must wait for the response. If so, Call.Respond must follow, or the memory is abandoned.
func (r *Run) Handle(handler func() error) (waits bool, err error) {
	outcome := Failed // if the handler panics
	defer func() { waits = r.end(outcome) }()
	err = handler()
	outcome = Judge(r.Context(), err)
	return false, err
}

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

func (r *Run) end(outcome Outcome) (waits bool) {
	c := r.Call()
	c.held.mu.Lock()
	defer c.held.mu.Unlock()
	c.running--
	if outcome != Recycled {
		c.fail(outcome)
	}
	c.held.stopped = c.held.stopped || c.running == 0
	waits = c.Unary && c.held.holdsMemory()
	if c.running == 0 && !waits {
		// Counting the call now, and not at End, shows it to whoever has its status.
		c.held.settle(r.Scope().heap)
	}
	return waits
}
