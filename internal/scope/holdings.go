package scope

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/rebuf/rebuf/internal/address"
	"github.com/rebuf/rebuf/internal/block"
)

const (
	// maxBytes is the amount past which holdings abandon themselves.
	maxBytes = 64 << 20
	// recentEntries is how many of the newest entries a pruning always leaves.
	recentEntries = 64
)

// holdings lists what a Call, or a Scope from New, has lent.
type holdings struct {
	claims atomic.Pointer[claims] // nil until something needs them
	// outerClaims are those of the scope around a nested one, and claimsAtStart their sum when that began.
	outerClaims   *claims
	claimsAtStart uint32

	mu sync.Mutex // guards the rest, and the entries

	stopped bool    // it lends no more
	ended   bool    // it has no entries, and takes none
	outcome Outcome // Recycled, or the first reason for abandoning
	// abandoned covers everything. After a mere overflow, streams go on recycling.
	abandoned bool
	requested bool // whether the program has called Abandon, first or not

	entries []*entry // oldest first
	pruned  int      // how many entries the last pruning left
	weight  int      // about how many bytes it has taken, apart from streams' messages
	index   entryIndex
	// building has, for each use, the entry whose arena is being filled, or nil.
	building [arenaUses]*entry
	// wraps were given to Hold. The collector cannot keep their bytes, so they are never abandoned.
	wraps block.List
	calls tally

	// A call's request and its one Alloc then take no allocation.
	inline     [2]entry
	inlineList [2]*entry
}

// newEntry returns an empty entry, which is listed unless h has ended.
func (h *holdings) newEntry() *entry {
	var e *entry
	if h.entries == nil {
		h.entries = h.inlineList[:0]
	}
	if len(h.entries) < len(h.inline) && !h.ended {
		e = &h.inline[len(h.entries)]
	} else {
		e = new(entry)
	}
	h.list(e)
	return e
}

// list adds e, unless it is listed or h has ended.
func (h *holdings) list(e *entry) {
	if e.listed || h.ended {
		return
	}
	if len(h.entries) >= 2*max(h.pruned, recentEntries) {
		h.prune()
	}
	e.listed, h.entries = true, append(h.entries, e)
}

// prune drops the older entries that have no memory to release, so that a scope can
// live through any number of calls.
func (h *holdings) prune() {
	for _, e := range h.entries[:max(len(h.entries)-recentEntries, 0)] {
		e.listed = e.awaited != address.Identity{} || e.hasMemory() || e.ofStream && e.lot() != nil
		if !e.listed {
			e.release(false)
		}
	}
	h.entries = slices.DeleteFunc(h.entries, func(e *entry) bool { return !e.listed })
	h.pruned = len(h.entries)
}

// lending is asked before each loan that lasts until h ends. Holdings that are full
// are most likely a long stream's, so they let go of everything and pin nothing.
func (h *holdings) lending() bool {
	if !h.stopped && h.outcome == Recycled && h.weight >= maxBytes {
		h.outcome = Overflowed
		h.calls.settle(h.outcome)
		for _, e := range h.entries {
			if !e.ofStream {
				e.abandon()
			}
		}
	}
	return !h.stopped && h.outcome == Recycled
}

// lends is lending, for a caller that does not hold the lock.
func (h *holdings) lends() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.lending()
}

// fill has e record a message, which may be nil, and take over its memory. That is abandoned if h
// has stopped lending.
func (h *holdings) fill(e *entry, message any, memory *block.List, pin bool) {
	if !h.lending() {
		memory.Abandon()
	}
	if !h.ended {
		h.weight += memory.Weight
		e.record(message, memory, pin)
		h.file(e, e.message)
	}
}

// adopt pins a lot in a new entry, which takes over one of its references.
func (h *holdings) adopt(l *lot) *entry {
	lending := h.lending()
	e := h.newEntry()
	e.pinned, e.unpinned = l, l.self
	if !lending {
		e.abandon()
	}
	h.weight += l.memory.Weight
	return e
}

// holdsMemory reports whether ending h could release anything that a response may hold.
func (h *holdings) holdsMemory() bool {
	return !h.wraps.Empty() || slices.ContainsFunc(h.entries, func(e *entry) bool { return !e.ofStream && e.hasMemory() })
}

// abandonMemory leaves what h has now to the collector.
func (h *holdings) abandonMemory() {
	for _, e := range h.entries {
		e.abandon()
	}
}

// abandon is abandonMemory, and has h lend no more.
func (h *holdings) abandon(reason Outcome) {
	if h.outcome == Recycled {
		h.outcome = reason
	}
	h.requested = h.requested || reason == Requested
	h.calls.settle(h.outcome)
	if !h.abandoned { // from then on, it takes no memory
		h.abandoned = true
		h.abandonMemory()
	}
}

// join has a call of m share h's outcome.
func (h *holdings) join(m *Method) {
	h.calls.add(m)
	if h.stopped || h.outcome != Recycled {
		h.calls.settle(h.outcome)
	}
}

// settle counts the calls that have waited for h, which lent from heap, to be recycled.
func (h *holdings) settle(heap *block.Heap) {
	if heap.Off() {
		h.calls.settle(Disabled)
	}
	h.calls.settle(Recycled)
}

// end empties h for good, and releases what it has not abandoned. CallEnded is as for List.Release.
func (h *holdings) end(heap *block.Heap, callEnded bool) {
	h.settle(heap)
	for _, e := range h.entries {
		if l := e.lot(); l != nil && e.ofStream && !l.kept {
			l.memory.AbandonFor(block.LastOfStream)
		}
		e.release(callEnded)
	}
	h.wraps.Release(false)
	h.stopped, h.ended, h.entries, h.index, h.building = true, true, nil, entryIndex{}, [arenaUses]*entry{}
}
