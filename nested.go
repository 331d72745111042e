package rebuf

import (
	"context"

	"google.golang.org/grpc"
)

// A unary handler may return what it borrowed from a scope of its own making, and
// a deferred Close runs before that is encoded. That must be safe whether or not
// the handler's method is scoped, and whatever the kill switch says.

// A nesting says where NewScope was called, and so what Close may do.
type nesting uint8

const (
	outsideCalls nesting = iota
	// inCall is in a scoped stream handler, or after a scoped handler has succeeded.
	// No response is to come, so Close recycles.
	inCall
	// inUnaryHandler has Close pass the memory to the handler's scope.
	inUnaryHandler
	// inUnscopedCall has nobody to pass memory to, so only streams borrow: Close
	// never recycles their messages.
	inUnscopedCall
)

// nestIn places a new scope in the served call that ctx belongs to, if any.
func (s *Scope) nestIn(ctx context.Context) {
	name, served := grpc.Method(ctx)
	handler := s.handler()
	if handler == nil {
		if served {
			s.nesting = inUnscopedCall
		}
		return
	}
	if own, _ := grpc.Method(handler.served); served && own != name { // a call tunnelled through the handler's
		s.nesting = inUnscopedCall
		return
	}
	if s.nesting = inCall; !handler.unary {
		return
	}
	handler.mu.Lock()
	defer handler.mu.Unlock()
	// A call that has failed may have a handler that runs on, behind a timeout.
	if !handler.ended || handler.outcome != recycled {
		s.nesting = inUnaryHandler
	}
}

// predates reports whether s is from outside the served call that ctx belongs to,
// as a scope from HTTP middleware is under ServeHTTP. It must not lend there, since
// a cancelled call's handler outlives the middleware.
func (s *Scope) predates(ctx context.Context) bool {
	return s.served == nil && s.nesting == outsideCalls && grpc.ServerTransportStreamFromContext(ctx) != nil
}

// handler returns the nearest server's scope that s is nested in, or nil.
func (s *Scope) handler() *Scope {
	for s = s.parent; s != nil && s.method == nil; {
		s = s.parent
	}
	return s
}

// handUp ends the scope, and moves what it holds to its unary handler's.
func (s *Scope) handUp() {
	handler := s.handler()
	s.mu.Lock()
	defer s.mu.Unlock()
	handler.mu.Lock()
	defer handler.mu.Unlock()
	if s.ended = true; handler.ended {
		// A goroutine passed its result on first. The response may be waiting still.
		if !s.borrowed.Empty() {
			s.abandonLocked(unscopedHandler)
		}
		s.wraps = nil // for their backstop
		return
	}
	handler.adoptLocked(&s.borrowed)
	if s.wraps != nil && handler.canHoldWraps() {
		handler.wraps.adopt(&s.wraps.handles)
	}
}
