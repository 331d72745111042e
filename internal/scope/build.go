package scope

import (
	"math"

	"google.golang.org/protobuf/proto"

	"github.com/rebuf/rebuf/internal/block"
	"github.com/rebuf/rebuf/internal/message"
	"github.com/rebuf/rebuf/internal/table"
)

// This file has what a program builds in a scope: values, clones and decoded messages. They share
// the scope's current arena, under the lock of its holdings.

const (
	// A scope goes on to another arena once it has used so much of one. That bounds what a Loan of
	// one small message holds back. The first is smaller, since most scopes need no more.
	firstArenaBytes, arenaBytes = 64 << 10, 1 << 20
	// leastWatchedRoom is the room in an arena that a checker follows, unless one thing needs more.
	leastWatchedRoom = 32 << 10
	// countEvery is the most that an arena grows by before the statistics show it.
	countEvery = 1 << 10
)

// A sharedArena is an arena, and how much of it has been counted.
type sharedArena struct {
	*table.Arena
	counted, uncounted int
	// room is how much more it may take, with the strings and maps that it keeps alive.
	room int
}

// lockArena returns the contents whose arena has room for the given size, with the lock held. It
// returns nil, without the lock, if s does not lend.
func (s *Scope) lockArena(size int) *contents {
	if s.absent() || !s.mayLend() || s.heap.Off() {
		return nil
	}
	if s.kind == inUnaryRun && !s.call.held.lends() { // Close would abandon the arena
		return nil
	}
	h := s.held
	h.mu.Lock()
	if !h.lending() {
		h.mu.Unlock()
		return nil
	}
	limit := firstArenaBytes
	if h.building != nil {
		c := h.building.contents()
		if c != nil && c.arena != nil && c.arena.room > 0 && c.arena.Fits(size) {
			return c
		}
		limit = arenaBytes
	}
	arena, watched := s.owner.Coder().NewArena(nil, limit, max(size, leastWatchedRoom))
	var memory block.List
	memory.Add(s.heap.Track(arena, 0, watched), nil)
	if s.method != nil {
		memory.LendTo(&s.method.Method)
	}
	h.building = h.newEntry()
	c := h.record(h.building, nil, s.pins())
	memory.MoveTo(&c.memory)
	c.arena = &sharedArena{Arena: arena, room: limit}
	return c
}

// grew counts what has been taken of c's arena, and the other memory that that keeps alive. The
// caller holds the lock.
func (h *holdings) grew(c *contents, taken, ordinary int) {
	h.weight += taken + ordinary
	c.memory.Charge(taken + ordinary)
	a := c.arena
	a.room -= taken + ordinary
	a.uncounted += taken
	if a.uncounted >= min(a.counted, countEvery) {
		c.memory.Grow(a.uncounted)
		a.counted, a.uncounted = a.counted+a.uncounted, 0
	}
}

// Make returns n zero values that s lends, or nil if it does not.
func Make[T any](s *Scope, n int) []T {
	size := table.SizeOf[T]()
	if n <= 0 || size == 0 || n > math.MaxInt/size || n*size > maxBytes {
		return nil
	}
	c := s.lockArena(n * size)
	if c == nil {
		return nil
	}
	values := table.Make[T](c.arena.Arena, n)
	s.held.grew(c, n*size, 0)
	s.held.mu.Unlock()
	return values
}

// Clone returns a copy of m in memory that s lends, or nil if it does not, or cannot hold m.
func (s *Scope) Clone(m proto.Message) proto.Message {
	t := table.Of(m)
	if t == nil || !t.Decodes() {
		return nil
	}
	size := 0
	if !s.absent() && s.heap.Watcher() != nil { // a test checks all of it, whatever that costs
		size = proto.Size(m)
	}
	c := s.lockArena(table.RoomFor(size))
	if c == nil {
		return nil
	}
	defer s.held.mu.Unlock()
	before := c.arena.Used()
	copied, ordinary := t.Clone(m, c.arena.Arena)
	s.held.grew(c, c.arena.Used()-before, ordinary)
	return copied
}

// Unmarshal is proto.Unmarshal, into memory that s lends if it can.
func (s *Scope) Unmarshal(data []byte, m proto.Message) error {
	if s.absent() {
		return proto.Unmarshal(data, m)
	}
	t := table.Of(m)
	byTable := t != nil && t.Decodes()
	if byTable && len(data) < message.OwnBlockSize && s.unmarshalShared(data, m, t) {
		return nil
	}
	var loan message.Loan
	var err error
	if byTable && len(data) >= message.OwnBlockSize && s.lends() && !s.heap.Off() {
		loan, err = s.owner.Coder().Decode(message.Unpooled(data), m, t, message.LendWhole)
	} else {
		err = proto.Unmarshal(data, m)
	}
	if s.method != nil {
		s.method.countReceived(&loan.Memory)
	}
	h := s.held
	h.mu.Lock()
	defer h.mu.Unlock()
	h.fill(h.newEntry(), m, &loan.Memory, s.pins() && !loan.Memory.Empty())
	return err
}

// unmarshalShared decodes a small message into the scope's arena. It reports false if s does not
// lend, or the table gives up.
func (s *Scope) unmarshalShared(data []byte, m proto.Message, t *table.Type) bool {
	c := s.lockArena(table.RoomFor(len(data)))
	if c == nil {
		return false
	}
	h := s.held
	defer h.mu.Unlock()
	before := c.arena.Used()
	ordinary, decoded := t.Decode(table.Whole(data), m, &table.DecodeOptions{Arena: c.arena.Arena})
	taken := c.arena.Used() - before
	switch {
	case !decoded:
		h.grew(c, taken, ordinary) // the arena points to what was decoded before the table gave up
	case taken == 0: // it is recorded only for Keep to know it
		h.record(h.newEntry(), m, false)
	default:
		const listed = 16 // what the list takes for it, which also keeps it alive
		h.grew(c, taken, ordinary+t.StructSize()+listed)
		h.recordShared(h.building, c, m)
		if s.method != nil {
			s.method.Lifted.Add(taken)
		}
	}
	return decoded
}
