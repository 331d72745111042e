package scope

import (
	"reflect"

	"google.golang.org/protobuf/proto"

	"github.com/rebuf/rebuf/internal/address"
	"github.com/rebuf/rebuf/internal/block"
	"github.com/rebuf/rebuf/internal/message"
	"github.com/rebuf/rebuf/internal/table"
)

// This file has what a program builds in a scope: values, clones and decoded messages. They share
// the scope's current arenas, under the lock of its holdings.

const (
	// A scope goes on to another arena once it has used so much of one. That bounds what a Loan of
	// one small message holds back. The first is smaller, since most scopes need no more.
	firstArenaBytes, arenaBytes = 64 << 10, 1 << 20
	// maxOvershoot is how far the last thing in an arena may go past that, if its size is known.
	maxOvershoot = 128 << 10
	// leastWatchedRoom is the room in an arena that a checker follows, unless one thing needs more.
	leastWatchedRoom = 32 << 10
	// countEvery is the most that an arena grows by before the statistics show it.
	countEvery = 1 << 10
)

// Small messages have arenas of their own, in a scope and while idle. A Loan of one would otherwise hold
// back a large list or clone, or the room that one had in an earlier scope.
const forValues, forMessages, arenaUses = 0, 1, 2

// idleKeys stand in for the type of message that an idle arena is filed under.
var idleKeys [arenaUses]table.Type

// A sharedArena is an arena, and how much of it has been counted.
type sharedArena struct {
	*table.Arena
	counted, uncounted int
	// room is how much more it may take, with the strings and maps that it keeps alive.
	room int
}

// lockArena returns the lot whose arena has the given use and room for the given size, with the
// lock held. It returns nil, without the lock, if s does not lend.
func (s *Scope) lockArena(use, size int) *lot {
	// In a unary handler whose own scope has stopped lending, Close would abandon the arena.
	if s.absent() || !s.mayLend() || s.heap.Off() || s.kind == inUnaryRun && !s.call.held.lends() {
		return nil
	}
	h := s.held
	h.mu.Lock()
	if !h.lending() {
		h.mu.Unlock()
		return nil
	}
	limit := firstArenaBytes
	if e := h.building[use]; e != nil {
		if l := e.lot(); l != nil && l.arena != nil && l.arena.room > max(size-maxOvershoot, 0) && l.arena.Fits(size) {
			return l
		}
		limit = arenaBytes
	}
	arena, memory := s.owner.Coder().NewArena(&idleKeys[use], limit, max(size, leastWatchedRoom))
	memory.LendTo(s.borrower())
	h.building[use] = h.newEntry()
	l := h.building[use].record(nil, &memory, s.pins())
	l.arena = &sharedArena{Arena: arena, room: limit}
	return l
}

// grew counts what has been taken of l's arena, and the other memory that that keeps alive. The
// caller holds the lock.
func (h *holdings) grew(l *lot, taken, ordinary int) {
	h.weight += taken + ordinary
	l.memory.Weight += taken + ordinary
	a := l.arena
	a.room -= taken + ordinary
	a.uncounted += taken
	if a.uncounted >= min(a.counted, countEvery) {
		l.memory.Grow(a.uncounted)
		a.counted, a.uncounted = a.counted+a.uncounted, 0
	}
}

// Make returns n zero values that s lends, or nil if it does not.
func Make[T any](s *Scope, n int) []T {
	size := table.SizeOf[T]()
	if n <= 0 || size == 0 || n > maxBytes/size {
		return nil
	}
	l := s.lockArena(forValues, n*size)
	if l == nil {
		return nil
	}
	values := table.Make[T](l.arena.Arena, n)
	s.held.grew(l, n*size, 0)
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
	if !s.absent() && s.heap.FullWatcher() != nil { // a test checks all of it, whatever that costs
		size = proto.Size(m)
	}
	l := s.lockArena(forValues, table.RoomFor(size))
	if l == nil {
		return nil
	}
	defer s.held.mu.Unlock()
	before := l.arena.Used()
	copied, ordinary := t.Clone(m, l.arena.Arena)
	s.held.grew(l, l.arena.Used()-before, ordinary)
	return copied
}

// Unmarshal is proto.Unmarshal, into memory that s lends if it can.
func (s *Scope) Unmarshal(data []byte, m proto.Message) (err error) {
	if s.absent() {
		return proto.Unmarshal(data, m)
	}
	var loan message.Loan
	t := table.Of(m)
	switch byTable, isSmall := t != nil && t.Decodes(), len(data) < message.OwnBlockSize; {
	case byTable && isSmall && s.unmarshalShared(data, m, t):
		return nil
	case byTable && !isSmall && s.lends() && !s.heap.Off():
		loan, err = s.owner.Coder().Decode(message.Unpooled(data), m, t, message.LendWhole)
	default:
		err = proto.Unmarshal(data, m)
	}
	s.method.countReceived(&loan.Memory)
	h := s.held
	h.mu.Lock()
	defer h.mu.Unlock()
	h.fill(h.newEntry(), m, &loan.Memory, s.pins() && !loan.Memory.Empty())
	return err
}

// unmarshalShared decodes a small message into the scope's arena. It reports false if s does not
// lend, or the table gives up.
func (s *Scope) unmarshalShared(data []byte, m proto.Message, t *table.Type) bool {
	l := s.lockArena(forMessages, table.RoomFor(len(data)))
	if l == nil {
		return false
	}
	h := s.held
	defer h.mu.Unlock()
	before := l.arena.Used()
	ordinary, decoded := table.Decode(t, []table.Whole{data}, m, &table.DecodeOptions{Arena: l.arena.Arena})
	taken := l.arena.Used() - before
	switch {
	case !decoded:
		h.grew(l, taken, ordinary) // the arena points to what was decoded before the table gave up
	case taken == 0: // it is recorded only for Keep to know it
		h.fill(h.newEntry(), m, new(block.List), false)
	default:
		const listed = 16 // what the list takes for it, which also keeps it alive
		h.grew(l, taken, ordinary+int(reflect.TypeOf(m).Elem().Size())+listed)
		l.messages, h.building[forMessages].shared = append(l.messages, m), true
		h.index.shared++
		h.file(h.building[forMessages], address.Identify(m))
		if s.method != nil {
			s.method.Lifted.Add(taken)
		}
	}
	return decoded
}
