// Package scope decides how long borrowed memory lasts. It knows no transport: an
// adapter, such as package grpcadapter, reports each call's events to it.
//
// A [Scope] is what a context carries. What it has lent is listed in its holdings,
// which end in one of two ways. They are recycled, and the memory goes back to the
// pool. Or they are abandoned, and it is left to the collector, which is always
// safe and is the answer to every doubt.
//
// A served RPC has one [Call], and the Call has the holdings. Each pass through one
// of rebuf's interceptors is a [Run], whose Scope lends from those. So however the
// interceptors are stacked, retried or hedged, there is one verdict for the call,
// and it comes when the transport has finished.
//
// Scopes nest, by way of their contexts. The locks of their holdings are taken one
// at a time, or else the inner before the outer.
package scope

import (
	"bytes"
	"context"

	"github.com/rebuf/rebuf/internal/block"
	"github.com/rebuf/rebuf/internal/message"
)

// minAlloc is the least that is worth borrowing.
const minAlloc = 1 << 10

// A kind says where a Scope comes from, and so what it lends and how it ends.
type kind uint8

const (
	// zero is the zero Scope, which behaves as a nil one.
	zero kind = iota

	// outside is for the code of a served call that runs outside any Run. It lends
	// nothing, but can abandon and keep what the call has.
	outside
	// unaryRun and streamRun are a handler's. They end with their Call.
	unaryRun
	streamRun

	// The rest come from New, and end with Close.

	// standalone is in no served call.
	standalone
	// inCall is in a stream handler, or comes after a handler has succeeded. No
	// response is to come, so Close recycles.
	inCall
	// inUnaryRun may have lent to the response, so Close passes its memory to the Call.
	inUnaryRun
	// inUnscopedCall may have a response to come, and has no Run to pass memory to.
	// So it lends only to streams, whose messages do not expire at Close.
	inUnscopedCall
)

// A Scope lends memory. Its fields are constant. Its exported methods accept a nil
// or zero Scope, unless they say otherwise.
type Scope struct {
	kind   kind
	owner  Owner       // nil for a nil Recycler
	heap   *block.Heap // nil if recycling is off for good
	held   *holdings
	parent *Scope // what its context carried before; may be nil
	call   *Call  // the served call that it is in; may be nil
	// own is the context that carries it.
	own *carrier
	// method is that of the Run that it is, or is nested in. It may be nil.
	method *Method
	closed func() // tells a watcher of Close; may be nil
}

func (s *Scope) absent() bool { return s == nil || s.kind == zero }

// borrower returns the method that s's memory is lent to, or nil.
func (s *Scope) borrower() *block.Method {
	if s.method == nil {
		return nil
	}
	return &s.method.Method
}

func (s *Scope) closable() bool { return s.kind >= standalone }

type scopeKey struct{}

// An Owner is the Recycler that a Scope lends from.
type Owner interface {
	// UserHeap returns nil if recycling is off for good.
	UserHeap() *block.Heap
	Coder() *message.Coder
}

// OwnerKey is the key under which a context has the Owner of its Scope.
type OwnerKey struct{}

// A carrier is a context and its Scope in one allocation.
type carrier struct {
	context.Context
	scope Scope
}

// Value implements context.Context.
func (c *carrier) Value(key any) any {
	if key == (scopeKey{}) {
		return &c.scope
	}
	if key == (OwnerKey{}) && c.scope.owner != nil {
		return c.scope.owner
	}
	return c.Context.Value(key)
}

// carry makes c a child of ctx that carries s.
func (c *carrier) carry(ctx context.Context, s Scope) {
	c.Context, c.scope = ctx, s
	c.scope.own = c
}

// AddTo returns a child of ctx that carries s.
func (s *Scope) AddTo(ctx context.Context) context.Context {
	return context.WithValue(ctx, scopeKey{}, s)
}

// Carried returns the innermost Scope in ctx, or nil.
func Carried(ctx context.Context) *Scope {
	s, _ := ctx.Value(scopeKey{}).(*Scope)
	return s
}

// A Transport says which served call a context belongs to, if any. It is asked
// because a server that has no scopes begins no Calls.
type Transport func(context.Context) (method string, served bool)

// From returns the Scope that the program should see in ctx, or nil.
func From(ctx context.Context, transport Transport) *Scope {
	s := Carried(ctx)
	switch {
	case s == nil:
		return nil
	case s.kind == outside && s.parent == nil && !s.call.mayBeScoped:
		return nil
	case s.predates(ctx, transport):
		return &Scope{kind: outside, held: s.held, parent: s}
	}
	return s
}

// predates reports whether s is from before the served call that ctx belongs to, as a scope
// from HTTP middleware is, or that of a handler which the call is tunnelled through. The inner
// handler may outlive such a scope, which therefore must not lend there.
func (s *Scope) predates(ctx context.Context, transport Transport) bool {
	if s.kind == standalone {
		_, served := transport(ctx)
		return served
	}
	if s.call == nil || s.kind == outside || ctx == context.Context(s.own) {
		return false
	}
	method, served := transport(ctx)
	return served && method != s.call.Name
}

// Alloc borrows n bytes, or makes them if s does not lend. Unless they are zeroed, they may show earlier ones.
func (s *Scope) Alloc(n int, zeroed bool) []byte {
	block.CheckSize(n)
	// Small sizes gain nothing from the pool, but a watcher checks them all.
	if s.absent() || n < minAlloc && s.heap.FullWatcher() == nil || !s.lends() {
		return make([]byte, n)
	}
	handle := s.heap.Allocate(n, zeroed)
	data := handle.Bytes()
	var memory block.List
	memory.Add(handle, nil)
	memory.LendTo(s.borrower())
	s.held.mu.Lock()
	defer s.held.mu.Unlock()
	s.held.fill(s.held.newEntry(), nil, &memory, s.pins())
	return data
}

// lends reports whether s lends memory that lasts until it ends.
func (s *Scope) lends() bool { return s.mayLend() && s.held.lends() }

// mayLend reports whether s is of a kind that ever does.
func (s *Scope) mayLend() bool { return s.heap != nil && s.kind != outside && s.kind != inUnscopedCall }

// pins reports whether s holds strongly what lasts until it ends. A stream handler
// may sit idle for hours, so its scope lets the collector take whatever it likes.
// A watcher must see every expiry, and so overrides that.
func (s *Scope) pins() bool { return s.kind != streamRun || s.heap.FullWatcher() != nil }

// Hold freezes a handle, takes it over, and returns its bytes or a copy of them.
func (s *Scope) Hold(handle block.Handle) []byte {
	wrapped := handle.Wrapped()
	data := handle.Freeze()
	if s.absent() || !s.takeOver(handle, wrapped) {
		data = bytes.Clone(data)
		handle.Release()
	}
	return data
}

// takeOver reports false, and leaves handle alone, if s cannot hold it.
func (s *Scope) takeOver(handle block.Handle, wrapped bool) bool {
	h := s.held
	h.mu.Lock()
	defer h.mu.Unlock()
	if s.heap == nil || s.kind == outside || h.stopped || wrapped && (s.kind == inUnscopedCall || h.wraps.Weight >= maxBytes) {
		return false
	}
	var memory block.List
	memory.Add(handle, s.borrower())
	switch {
	case wrapped:
		memory.MoveTo(&h.wraps)
	case s.kind == inUnscopedCall || !h.lending():
		memory.Abandon()
	default:
		h.fill(h.newEntry(), nil, &memory, s.pins())
	}
	return true
}

// Abandon leaves to the collector all that s and the scopes around it have lent, and
// stops them from lending. It also covers the scopes that are nested in s by now.
func (s *Scope) Abandon(reason Outcome) {
	if !s.absent() {
		s.claim(func(h *holdings) { h.abandon(reason) })
	}
}
