package rebuf

import (
	"context"

	"google.golang.org/protobuf/proto"

	"github.com/rebuf/rebuf/internal/core"
	"github.com/rebuf/rebuf/internal/scope"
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
// Under [WithMessageScopes], that goes for all of a message but its strings.
//
// To keep them longer, use [Scope.Keep], a clone or [Scope.Abandon]. Caches,
// singleflight, goroutines that outlive the call, and a Recv loop that feeds a
// channel must. Reusing a field's capacity, as vtprotobuf's message pools do, is
// keeping it.
//
// A server's scope ends when its handler returns. It recycles only if the handler
// returned no error with its context still live, and is abandoned otherwise.
//
// A Scope is safe for concurrent use. A nil or ended one hands out ordinary
// memory. One that is asked for more while it holds 64 MiB abandons itself.
type Scope scope.Scope

func (s *Scope) inner() *scope.Scope { return (*scope.Scope)(s) }

// NewScope returns a new Scope, which the caller closes, and a context that
// carries it. Calls made with that context borrow from the Scope if their methods
// are named in [WithScopes] or [WithMessageScopes]. Forgetting to close it only costs speed, unless it
// holds a Wrap.
//
// A unary handler's response may use what a Scope made from its context lends, even
// after Close, which passes it to the handler's own Scope. So in a handler that is
// not scoped, only streams borrow.
func (r *Recycler) NewScope(ctx context.Context) (context.Context, *Scope) {
	if r == nil && ScopeFrom(ctx) == nil {
		return ctx, nil
	}
	var owner scope.Owner
	if r != nil {
		owner = r.inner()
	}
	ctx, s := scope.New(ctx, owner, core.Served)
	return ctx, (*Scope)(s)
}

// ScopeFrom returns the Scope that ctx carries, or nil, which is safe to use.
//
// A server interceptor that runs outside rebuf's gets a Scope that lends nothing,
// and whose Keep and Abandon cover the call. A stats handler must copy instead.
func ScopeFrom(ctx context.Context) *Scope { return (*Scope)(scope.From(ctx, core.Served)) }

// Alloc returns n zero bytes, borrowed from the scope. It panics if n is negative.
// A unary handler's response is sent from them as if they were frozen.
func (s *Scope) Alloc(n int) []byte { return s.inner().Alloc(n, true) }

// AllocDirty is Alloc without the zeroing, for a caller that overwrites every
// byte. One that it skips may show another call's data.
func (s *Scope) AllocDirty(n int) []byte { return s.inner().Alloc(n, false) }

// Hold freezes buf, takes its handle over, and returns its bytes, which are valid
// as Alloc's are. The handle is released on every path, so the caller must not
// release it; to share a Buffer, pass buf.Ref(). A nil or ended scope returns a
// copy.
//
// The collector cannot keep a Wrap's bytes, even after Abandon. If a server's call fails,
// or is unary and has been abandoned or had its response replaced, they are released once
// the collector finds that the call and its context are gone.
func (s *Scope) Hold(buf Buffer) []byte { return s.inner().Hold(buf.handle) }

// Unmarshal is proto.Unmarshal for code that has bytes of its own, such as an HTTP handler.
// It lends msg all but its strings, as [WithMessageScopes] does, for as long as Alloc's bytes
// last. Msg keeps no reference to data. A nil or ended scope gives it ordinary memory.
func (s *Scope) Unmarshal(data []byte, msg proto.Message) error {
	return s.inner().Unmarshal(data, msg)
}

// Keep takes over what was lent to a received message: a unary request or reply, or
// a stream's latest, or one from Unmarshal. That then stays valid, past the call and the
// next Recv, until the caller releases the Loan. Nothing is copied.
//
// It is recycled once the Loan is released and the call no longer needs it, so a
// response may still hold it. That goes for a stream's last message too, which is
// otherwise valid for good.
//
// Keep is always safe on the Scope of the context that the message came with, and on
// those nested in it. A nil or disabled Scope returns an empty Loan. For a message that
// the Scope does not know, such as an interceptor's copy, Keep is [Scope.Abandon]. It
// does not cover bytes that the program has put in the message since.
func (s *Scope) Keep(msg any) Loan { return Loan{s.inner().Keep(msg)} }

// Abandon leaves everything borrowed so far to the collector, so that it stays
// valid for as long as it is used, and stops the scope from lending. Call it before
// a goroutine that will outlive the scope, or a Recv loop that keeps messages. It
// covers the scopes that this one is nested in.
func (s *Scope) Abandon() { s.inner().Abandon(scope.Requested) }

// Close ends a scope from NewScope, and recycles what it lent. Further calls do
// nothing, and neither does Close on a server's scope, which ends by itself.
func (s *Scope) Close() { s.inner().Close() }

// A Loan keeps what a received message borrowed valid; see [Scope.Keep]. Any goroutine
// may release it. Copying a Loan does not make another one, and forgetting to release
// it only costs speed. The zero Loan is empty and needs no release.
type Loan struct{ loan *scope.Loan }

// Release ends the Loan, and with it the use of what its message borrowed. A second
// Release panics, and harms nothing else.
func (l Loan) Release() { l.loan.Release() }
