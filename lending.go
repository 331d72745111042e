package rebuf

import (
	"context"

	"github.com/rebuf/rebuf/internal/block"
)

// This file is how a Scope takes loans in and ends them.

func (s *Scope) hold(handle block.Handle, wrapped bool) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.ended || s.nesting == inUnscopedCall && wrapped:
		return false
	case wrapped:
		if s.wraps.weight() >= maxScopeBytes || !s.canHoldWraps() {
			return false
		}
		var held block.List
		held.Add(handle, s.method)
		s.wraps.adopt(&held)
	case s.lendingLocked():
		s.borrowed.Add(handle, s.method)
	default:
		handle.Abandon()
	}
	return true
}

func (s *Scope) abandonWithParents(reason outcome) {
	for ; s != nil; s = s.parent {
		if s.served != nil && s.method == nil {
			markCall(s.served)
		} else {
			s.abandon(reason)
		}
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
	s.kept = s.kept || reason != overflowed
	s.borrowed.Abandon()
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

// lendsTo reports whether the reply to a unary call made with ctx may borrow. A handler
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
	return !s.ended && s.outcome == recycled && s.nesting != inUnscopedCall
}

// adopt empties loan into the scope, or abandons it if the scope has stopped lending.
func (s *Scope) adopt(loan *block.List) {
	if loan.Empty() {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.adoptLocked(loan)
}

func (s *Scope) adoptLocked(loan *block.List) {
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
	s.mu.Lock()
	defer s.mu.Unlock()
	s.ended = true
	s.abandonLocked(reason)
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
