package scope

import (
	"github.com/rebuf/rebuf/internal/block"
)

// An Arrival is what the codec did during one receive.
type Arrival struct {
	// Memory was lent to the message. It passes to whoever is given the Arrival.
	Memory block.List
	// Decoded means that rebuf's codec filled the message. Otherwise an interceptor
	// may have, with anybody's bytes, and the scope cannot vouch for it.
	Decoded bool
}

// known returns message if the scope can vouch for it, and otherwise nil.
func (a *Arrival) known(message any) any {
	if a.Decoded {
		return message
	}
	return nil
}

// A Stream lends memory to the messages that one stream receives, each until the
// next has arrived. One goroutine at a time uses it.
//
// It holds the latest message weakly, since a stream may then sit idle for hours.
type Stream struct {
	scope  *Scope
	method *Method
	// many is false if just one message can arrive. That would be the last, which
	// stays valid for good, so it borrows nothing.
	many bool
	// flowing means that a message has arrived before. A first one is often the last too.
	flowing bool
	// latest is a separate allocation, so that the holdings do not keep the stream.
	latest *entry
}

// NewStream returns a Stream for a call of m. S is not nil.
func (s *Scope) NewStream(m *Method, many bool) Stream {
	s.held.mu.Lock()
	defer s.held.mu.Unlock()
	latest := s.held.newEntry()
	latest.ofStream = true
	switch s.kind {
	case unaryRun, inUnaryRun:
		latest.response = scopedResponse
	case inUnscopedCall:
		latest.response = unscopedResponse
	default:
	}
	return Stream{scope: s, method: m, many: many, latest: latest}
}

// Await comes before each receive, and reports whether the message may borrow.
// Received or Failed must follow.
func (s *Stream) Await(message any) (borrows bool) {
	h := s.scope.held
	h.mu.Lock()
	defer h.mu.Unlock()
	h.list(s.latest)
	h.await(s.latest, message)
	return s.many && s.lending() && !s.method.IsOff(s.scope.heap)
}

// lending reports whether the stream's messages are recycled. The caller holds the lock.
func (s *Stream) lending() bool {
	s.scope.heedOuterClaims()
	return !s.scope.held.stopped && !s.scope.held.abandoned
}

// Received ends the life of the previous message, and starts that of the next.
func (s *Stream) Received(message any, a Arrival) {
	s.method.countReceived(&a.Memory)
	h := s.scope.held
	h.mu.Lock()
	defer h.mu.Unlock()
	s.latest.awaited = 0
	lending := s.lending()
	if !lending {
		a.Memory.Abandon()
	}
	if h.ended {
		return
	}
	watched := s.scope.heap.Watcher() != nil
	// Servers read on to a closing message while they hold the last chunk. That breaks
	// the rule, so a watcher still sees an expiry. But nothing needs the memory yet.
	leftOver := !lending || a.Memory.Empty() && !watched
	if previous := s.latest.contents(); previous != nil && !leftOver {
		previous.memory.Release()
		if previous.kept {
			s.latest.dropContents()
		}
	}
	c := h.record(s.latest, a.known(message), watched)
	c.leftOver, c.finished = leftOver, false
	a.Memory.MoveTo(&c.memory)
	if s.flowing && !c.memory.Empty() {
		recent.keep(c)
	}
	s.flowing = true
}

// Failed ends a receive that returned an error. The previous message stays valid.
func (s *Stream) Failed(a Arrival) { s.scope.held.receiveFailed(s.latest, s.method, &a.Memory) }
