package scope

import "github.com/rebuf/rebuf/internal/block"

// An Awaited is the one message that a unary call is receiving. Received or Failed ends it.
type Awaited struct {
	kind   awaitedKind
	scope  *Scope
	method *Method
	entry  *entry
}

type awaitedKind uint8

const (
	request awaitedKind = iota
	reply
	// replyInUnscopedHandler may end up in a response that no scope covers.
	replyInUnscopedHandler
)

func (s *Scope) await(kind awaitedKind, m *Method, message any) Awaited {
	s.held.mu.Lock()
	defer s.held.mu.Unlock()
	e := s.held.newEntry()
	s.held.await(e, message)
	return Awaited{kind, s, m, e}
}

// AwaitRequest comes before a unary handler receives its own request, and reports whether that may borrow.
func (r *Run) AwaitRequest(message any) (_ Awaited, borrows bool) {
	s := r.Scope()
	borrows = s.lends() && !s.method.IsOff(s.heap)
	return s.await(request, s.method, message), borrows
}

// Received has the scope hold the message's memory until it ends.
func (w Awaited) Received(message any, a Arrival) {
	w.method.countReceived(&a.Memory)
	h := w.scope.held
	h.mu.Lock()
	defer h.mu.Unlock()
	switch w.kind {
	case reply:
		h.join(w.method)
	case replyInUnscopedHandler:
		w.method.outcomes[UnscopedHandler].Add(1)
	case request: // its Call has joined already
	}
	w.entry.awaited = 0
	// A reply that borrowed nothing is recorded only for Keep to know it.
	pin := w.kind == request || w.scope.pins() && !a.Memory.Empty()
	h.fill(w.entry, a.known(message), &a.Memory, pin)
}

// Failed ends a receive that returned an error. The program may still look at the message.
func (w Awaited) Failed(a Arrival) {
	if w.kind != request {
		w.method.CountFailure()
	}
	w.scope.held.receiveFailed(w.entry, w.method, &a.Memory)
}

// receiveFailed abandons the memory of the message that e awaited, for a call of m.
func (h *holdings) receiveFailed(e *entry, m *Method, memory *block.List) {
	m.countReceived(memory)
	memory.Abandon()
	h.mu.Lock()
	defer h.mu.Unlock()
	e.awaited = 0
}
