package scope

import (
	"sync"
	"sync/atomic"

	"github.com/rebuf/rebuf/internal/block"
	"github.com/rebuf/rebuf/internal/idle"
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
		recent.pin(c)
	}
	s.flowing = true
}

// Failed ends a receive that returned an error. The previous message stays valid.
func (s *Stream) Failed(a Arrival) { s.scope.held.receiveFailed(s.latest, s.method, &a.Memory) }

// Finish notes that a client's stream is over. Its last message is then recycled as soon
// as it has been kept and released.
func (s *Stream) Finish() {
	h := s.scope.held
	h.mu.Lock()
	defer h.mu.Unlock()
	if c := s.latest.contents(); c != nil {
		c.finished = true
		c.releaseIfKept()
	}
}

// recent pins the latest messages of busy streams through one collection.
//
// A stream refers to its latest message weakly, and spends most of its time waiting for the
// next. Without this, every collection would take one message from every stream. A stream
// that has fallen idle loses its message to the collection after.
var recent recentContents

// maxRecentBytes bounds what recent holds. A stream may turn out to have ended, and its last message
// then counts as live heap. Many of those would raise the collector's goal in every cycle.
const maxRecentBytes = 16 << 20

type recentContents struct {
	// releases counts how often the list has been emptied, and bytes what it holds. They change under mu.
	releases atomic.Uint64
	bytes    atomic.Int64

	mu   sync.Mutex
	list []*contents
}

// pin holds c until a collection has ended. The caller holds the lock that guards c.
func (r *recentContents) pin(c *contents) {
	weight := int64(c.memory.Weight())
	if r.holds(c) || r.bytes.Load()+weight > min(maxRecentBytes, idle.Cap()) {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.list == nil {
		idle.AfterCollection(r.release)
	}
	r.list = append(r.list, c)
	r.bytes.Add(weight)
	c.pinnedUntil = r.releases.Load() + 1
}

func (r *recentContents) holds(c *contents) bool { return c.pinnedUntil > r.releases.Load() }

func (r *recentContents) release() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.list = nil
	r.bytes.Store(0)
	r.releases.Add(1)
}
