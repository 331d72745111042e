package rebuf

import (
	"bytes"
	"context"
	"sync"

	"github.com/rebuf/rebuf/internal/block"
)

const (
	// maxScopeBytes is the amount past which a scope abandons itself.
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
	served  context.Context
	method  *block.Method
	closed  func() // tells a watcher of Close; may be nil
	parent  *Scope // what NewScope's context carried before
	unary   bool   // whether it is a unary handler's
	nesting nesting

	// mu, which comes late to save padding, guards the rest.
	ended   bool
	outcome outcome // recycled, unless it has been abandoned
	// kept means that the messages of streams, which hold their own loans, are
	// abandoned as well.
	kept     bool
	mu       sync.Mutex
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
//
// A unary handler's response may use what a Scope made from its context lends, even
// after Close, which passes it to the handler's own Scope. So in a handler that is
// not scoped, only streams borrow.
func (r *Recycler) NewScope(ctx context.Context) (context.Context, *Scope) {
	parent := ScopeFrom(ctx)
	if r == nil && parent == nil { // otherwise it must still hide its parent, and pass Abandon on
		return ctx, nil
	}
	c := &scopeContext{Context: ctx, scope: Scope{heap: r.userHeap(), parent: parent}}
	c.scope.ended = c.scope.heap == nil
	c.scope.nestIn(ctx)
	if watcher := c.scope.heap.Watcher(); watcher != nil {
		c.scope.closed = watcher.Scope()
	}
	return c, &c.scope
}

// ScopeFrom returns the Scope that ctx carries, or nil, which is safe to use.
//
// A server interceptor that runs outside rebuf's gets a Scope that lends nothing,
// and whose Abandon covers the call from then on. A stats handler must copy instead.
func ScopeFrom(ctx context.Context) *Scope {
	s := carriedScope(ctx)
	switch {
	case s != nil && !s.predates(ctx):
		return s
	case servesScopedMethod(ctx):
		return &Scope{served: ctx, parent: s, ended: true}
	case s != nil:
		return &Scope{parent: s, ended: true}
	}
	return nil
}

func carriedScope(ctx context.Context) *Scope {
	s, _ := ctx.Value(scopeKey{}).(*Scope)
	return s
}

// Alloc returns n zero bytes, borrowed from the scope. It panics if n is negative.
// A unary handler's response is sent from them as if they were frozen.
func (s *Scope) Alloc(n int) []byte { return s.alloc(n, (*block.Heap).Zeroed) }

// AllocDirty is Alloc without the zeroing, for a caller that overwrites every
// byte. One that it skips may show another call's data.
func (s *Scope) AllocDirty(n int) []byte { return s.alloc(n, (*block.Heap).Dirty) }

func (s *Scope) alloc(n int, allocate func(*block.Heap, int) block.Handle) []byte {
	block.CheckSize(n)
	// Small sizes gain nothing from the pool, but a watcher checks them all.
	if s == nil || n < minAlloc && s.heap.Watcher() == nil || !s.lending() {
		return make([]byte, n)
	}
	handle := allocate(s.heap, n)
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

// Abandon leaves everything borrowed so far to the collector, so that it stays
// valid for as long as it is used, and stops the scope from lending. Call it before
// a goroutine that will outlive the scope, or a Recv loop that keeps messages. It
// covers the scopes that this one is nested in.
func (s *Scope) Abandon() { s.abandonWithParents(requested) }

// Close ends a scope from NewScope, and recycles what it lent. Further calls do
// nothing, and neither does Close on a server's scope, which ends by itself.
func (s *Scope) Close() {
	if s == nil || s.served != nil {
		return
	}
	if s.nesting == inUnaryHandler {
		s.handUp()
	}
	s.recycle()
	if s.closed != nil {
		s.closed()
	}
}
