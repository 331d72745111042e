package scope

import (
	"context"
)

// A Lender is the scope that a client call may borrow from.
type Lender struct {
	scope *Scope
	// beforeCall means that the call is made in a served call that began after the
	// scope, and may outlive it.
	beforeCall bool
}

// LenderFor returns the Lender for a call made with ctx, which carries s or nil. It reports
// false if there is none.
func (s *Scope) LenderFor(ctx context.Context, transport Transport) (_ Lender, found bool) {
	lender := s
	for lender != nil && lender.kind == outside {
		lender = lender.parent
	}
	if lender == nil {
		return Lender{}, false
	}
	return Lender{lender, lender != s || lender.predates(ctx, transport)}, true
}

// OpenStream returns the Stream for a call of m that has been admitted.
func (l Lender) OpenStream(m *Method, many bool) Stream {
	stream, h := l.scope.NewStream(m, many), l.scope.held
	h.mu.Lock()
	defer h.mu.Unlock()
	h.join(m)
	if l.beforeCall {
		stream.latest.response = unscopedResponse
	}
	return stream
}

// AwaitReply comes before a call of m that has been admitted, and reports whether the
// reply may borrow. Received or Failed must follow.
func (l Lender) AwaitReply(ctx context.Context, m *Method, message any) (_ Awaited, borrows bool) {
	s, kind := l.scope, reply
	if l.beforeCall || s.kind == inUnscopedCall {
		kind = replyInUnscopedHandler
	}
	borrows = kind == reply && s.lends()
	if borrows && !s.isOwn(ctx) {
		borrows = false
		m.WithOwnCancellation.Add(1)
	}
	return s.await(kind, m, message), borrows
}

// isOwn reports whether ctx is s's own context, as far as replies go.
//
// A handler that gives a call a cancellation of its own may not wait for it, and the
// reply would then expire before it could even be copied. Adding values is harmless.
func (s *Scope) isOwn(ctx context.Context) bool {
	if s.kind == standalone || ctx == context.Context(s.own) {
		return true
	}
	done := ctx.Done()
	if done != s.own.Done() {
		return false
	}
	// An interceptor may have detached the handler's context, or tied it to the
	// server's lifetime. A background call's would then have the same channel.
	_, hasDeadline := s.own.Deadline()
	return done != nil && (hasDeadline || s.closable() || done == s.call.Done())
}
