package scope

import (
	"sync"
	"sync/atomic"
	"weak"

	"github.com/rebuf/rebuf/internal/block"
	"github.com/rebuf/rebuf/internal/idle"
)

// A lot is memory that expires together, and the messages that point into it. Entries and Loans
// hold references to it, and the last to let go recycles the memory.
type lot struct {
	refs atomic.Int32
	// claimed means that a Loan has found that the program may keep the memory.
	claimed atomic.Bool

	// The lock of the holdings that have the lot guards the rest. Only the last reference needs none.
	memory block.List
	// messages are held so that their addresses are not reused. The capacity is recycled with the lot.
	messages []any
	arena    *sharedArena // nil unless the scope builds in the memory
	kept     bool         // whether it has had a Loan
	// isRequest means that the message is a unary request, whose fate the last reference decides.
	isRequest bool
	// pinnedUntil is the count of releases at which recent lets go of the lot.
	pinnedUntil uint64

	self weak.Pointer[lot] // slow to make, so it is recycled with the rest
}

var spareLots = sync.Pool{New: func() any {
	l := new(lot)
	l.self = weak.Make(l)
	return l
}}

// release gives up a reference. CallEnded is as for List.Release.
func (l *lot) release(callEnded bool) {
	if l.refs.Add(-1) > 0 {
		return
	}
	if l.claimed.Load() || l.isRequest && decideFate(l.messages[0], recycled) == claimed {
		l.memory.Abandon()
	}
	l.memory.Release(callEnded && !l.kept)
	isPinned := recent.holds(l)
	clear(l.messages)
	*l = lot{self: l.self, messages: l.messages[:0]}
	if !isPinned { // or else recent would pin whatever it held next
		spareLots.Put(l)
	}
}

// recent pins the latest messages of busy streams through one collection.
//
// A stream refers to its latest message weakly, and spends most of its time waiting for the
// next. Without this, every collection would take one message from every stream. A stream
// that has fallen idle loses its message to the collection after.
var recent recentLots

// maxRecentBytes bounds what recent holds. A stream may turn out to have ended, and its last message
// then counts as live heap. Many of those would raise the collector's goal in every cycle.
const maxRecentBytes = 16 << 20

type recentLots struct {
	// releases counts how often the list has been emptied, and bytes what it holds. They change under mu.
	releases  atomic.Uint64
	bytes     atomic.Int64
	releasing idle.Chore

	mu   sync.Mutex
	list []*lot
}

// pin holds l until a collection has ended. The caller holds the lock that guards l.
func (r *recentLots) pin(l *lot) {
	weight := int64(l.memory.Weight)
	if r.holds(l) || r.bytes.Load()+weight > min(maxRecentBytes, idle.Cap()) {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.releasing.Schedule(releaseRecent)
	r.list, l.pinnedUntil = append(r.list, l), r.releases.Load()+1
	r.bytes.Add(weight)
}

func (r *recentLots) holds(l *lot) bool { return l.pinnedUntil > r.releases.Load() }

func releaseRecent() {
	recent.mu.Lock()
	defer recent.mu.Unlock()
	recent.list = nil
	recent.bytes.Store(0)
	recent.releases.Add(1)
}
