package rebuf

import (
	"bytes"
	"context"
	"sync"

	"github.com/rebuf/rebuf/internal/block"
)

const (
	// maxScopeBytes is the amount past which a scope hands out ordinary memory.
	maxScopeBytes = 64 << 20
	// minAlloc is the least that is worth borrowing.
	minAlloc = 1 << 10
)

// A Scope lends recycled memory for the length of a call. Borrowed bytes are
// valid until:
//
//   - for a unary request, and Alloc in a unary handler: the response has been
//     encoded and reported to stats handlers, as OutPayload;
//   - for a stream's message, on either side: the next successful Recv on that
//     stream (the last message stays valid for good);
//   - for a unary reply, and any other Alloc: the scope ends.
//
// To keep them longer, use bytes.Clone or [Scope.Abandon]. Caches, singleflight,
// goroutines that outlive the call, and a Recv loop that feeds a channel must.
// Reusing a field's capacity, as vtprotobuf's message pools do, is keeping it.
//
// A server's scope ends when its handler returns. It recycles only if the handler
// returned no error with its context still live, and is abandoned otherwise.
//
// A Scope is safe for concurrent use. A nil or ended one hands out ordinary
// memory. One that is asked for more while it holds 64 MiB abandons itself.
type Scope struct {
	heap *block.Heap
	// served and method describe a server's call. They are nil for NewScope's,
	// and method is nil for a stand-in.
	served context.Context
	method *block.Method
	closed func() // tells a watcher of Close; may be nil

	mu      sync.Mutex // guards the rest
	ended   bool
	outcome outcome // recycled, unless it has been abandoned
	// abandons counts the calls of Abandon, for streams, which keep their own loans.
	abandons uint32
	borrowed block.List
	wraps    *heldWraps
	calls    tally
}

type scopeKey struct{}

// A scopeContext is a context and its Scope in one allocation.
type scopeContext struct {
	context.Context
	scope Scope
}

func (c *scopeContext) Value(key any) any {
	if key == (scopeKey{}) {
		return &c.scope
	}
	return c.Context.Value(key)
}

// NewScope returns a new Scope, which the caller closes, and a context that
// carries it. Calls made with that context borrow from the Scope if their methods
// are named in [WithScopes]. Forgetting to close it only costs speed, unless it
// holds a Wrap.
func (r *Recycler) NewScope(ctx context.Context) (context.Context, *Scope) {
	if r == nil {
		return ctx, nil
	}
	c := &scopeContext{Context: ctx, scope: Scope{heap: r.userHeap()}}
	c.scope.ended = c.scope.heap == nil
	if watcher := c.scope.heap.Watcher(); watcher != nil {
		c.scope.closed = watcher.Scope()
	}
	return c, &c.scope
}

// ScopeFrom returns the Scope that ctx carries, or nil, which is safe to use.
//
// A server interceptor that runs outside rebuf's gets a Scope that lends nothing,
// and whose Abandon covers the whole call. A stats handler must copy instead.
func ScopeFrom(ctx context.Context) *Scope {
	if s := carriedScope(ctx); s != nil {
		return s
	}
	return standIn(ctx)
}

func carriedScope(ctx context.Context) *Scope {
	s, _ := ctx.Value(scopeKey{}).(*Scope)
	return s
}

// Alloc returns n zero bytes, borrowed from the scope. It panics if n is negative.
// A unary handler's response is sent from them without a copy.
func (s *Scope) Alloc(n int) []byte {
	block.CheckSize(n)
	// Small sizes gain nothing from the pool, but a watcher checks them all.
	if s == nil || n < minAlloc && s.heap.Watcher() == nil || !s.lending() {
		return make([]byte, n)
	}
	handle := s.heap.Zeroed(n)
	data := handle.Bytes()
	var loan block.List
	loan.Add(handle, s.method)
	s.adopt(&loan)
	return data
}

// Hold freezes buf, takes its handle over, and returns its bytes, which are valid
// as Alloc's are. The handle is released on every path, so the caller must not
// release it; to share a Buffer, pass buf.Ref(). A nil or ended scope returns a
// copy.
//
// The collector cannot keep a Wrap's bytes, so Abandon does not prolong them. If
// a server's call fails, or its response is replaced, they are released once the
// collector finds that the call and its context are gone.
func (s *Scope) Hold(buf Buffer) []byte {
	wrapped := buf.handle.Wrapped()
	data := buf.handle.Freeze()
	if s == nil || !s.hold(buf.handle, wrapped) {
		data = bytes.Clone(data)
		buf.Release()
	}
	return data
}

func (s *Scope) hold(handle block.Handle, wrapped bool) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.ended:
		return false
	case wrapped:
		return s.wraps.weight() < maxScopeBytes && s.holdWrap(handle)
	case s.lendingLocked():
		s.borrowed.Add(handle, s.method)
	default:
		handle.Abandon()
	}
	return true
}

// Abandon leaves everything borrowed so far to the collector, so that it stays
// valid for as long as it is used. Later replies and Allocs are ordinary memory,
// so call it before starting a goroutine that will outlive the scope. A stream's
// later messages are borrowed as before.
func (s *Scope) Abandon() {
	switch {
	case s == nil:
	case s.served != nil && s.method == nil:
		markCall(s.served)
	default:
		s.abandon(requested)
	}
}

func (s *Scope) abandon(reason outcome) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.abandonLocked(reason)
}

func (s *Scope) abandonLocked(reason outcome) {
	if s.outcome == recycled {
		s.outcome = reason
	}
	s.calls.settle(s.outcome)
	s.abandons++
	s.borrowed.Abandon()
}

// Close ends a scope from NewScope, and recycles what it lent. Further calls do
// nothing, and neither does Close on a server's scope, which ends by itself.
func (s *Scope) Close() {
	if s == nil || s.served != nil {
		return
	}
	s.recycle()
	if s.closed != nil {
		s.closed()
	}
}

// join has a call of m share the scope's outcome.
func (s *Scope) join(m *method) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.calls.add(m)
	if s.ended || s.outcome != recycled {
		s.calls.settle(s.outcome)
	}
}

// lendsTo reports whether the reply to a call made with ctx may borrow. A handler
// that derives a context may be doing so for a goroutine that it will not wait
// for, and whose reply would then expire before it could even be copied.
func (s *Scope) lendsTo(ctx context.Context) bool {
	return (s.served == nil || ctx.Done() == s.served.Done()) && s.lending()
}

func (s *Scope) lending() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.lendingLocked()
}

// lendingLocked is asked before each loan. A scope that is full is most likely a
// long stream's, so it lets go of everything and pins nothing.
func (s *Scope) lendingLocked() bool {
	if !s.ended && s.borrowed.Weight() >= maxScopeBytes {
		s.abandonLocked(overflowed)
	}
	return !s.ended && s.outcome == recycled
}

// adopt empties loan into the scope, or abandons it if the scope has stopped lending.
func (s *Scope) adopt(loan *block.List) {
	if loan.Empty() {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.lendingLocked() {
		loan.MoveTo(&s.borrowed)
	} else {
		loan.Abandon()
	}
}

// end stops the scope from lending, and reports whether it still holds memory.
func (s *Scope) end() (holding bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.ended = true
	return !s.borrowed.Empty() || s.wraps != nil
}

// fail ends the scope and abandons it.
func (s *Scope) fail(reason outcome) {
	s.end()
	s.abandon(reason)
}

// freeze lets what the scope holds be sent by reference.
func (s *Scope) freeze() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.heedStandIn()
	s.borrowed.Freeze()
}

// recycle ends the scope and releases what it holds.
func (s *Scope) recycle() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.ended = true
	s.heedStandIn()
	if s.heap.Off() {
		s.calls.settle(disabled)
	}
	s.calls.settle(recycled)
	s.borrowed.Release()
	if s.wraps != nil {
		s.wraps.backstop.Stop()
		s.wraps.release()
		s.wraps = nil
	}
}
