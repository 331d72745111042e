package scope

// A Request is a unary Run that waits for its request.
type Request struct {
	scope *Scope
	entry *entry
}

// AwaitRequest comes before a unary handler receives its request, and reports whether that
// may borrow. Received or Failed must follow.
func (r *Run) AwaitRequest(message any) (_ Request, borrows bool) {
	s := r.Scope()
	borrows = s.lends() && !s.method.IsOff(s.heap)
	s.held.mu.Lock()
	defer s.held.mu.Unlock()
	waiting := s.held.newEntry()
	s.held.await(waiting, message)
	return Request{s, waiting}, borrows
}

// Received has the call hold the request's memory until it ends.
func (r Request) Received(message any, a Arrival) {
	r.scope.method.countReceived(&a.Memory)
	h := r.scope.held
	h.mu.Lock()
	defer h.mu.Unlock()
	r.entry.awaited = 0
	h.fill(r.entry, a.known(message), &a.Memory, true)
}

// Failed ends a receive that returned an error. The program may still look at the request.
func (r Request) Failed(a Arrival) {
	r.scope.method.countReceived(&a.Memory)
	a.Memory.Abandon()
	h := r.scope.held
	h.mu.Lock()
	defer h.mu.Unlock()
	r.entry.awaited = 0
}
