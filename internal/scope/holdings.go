package scope

import (
	"sync"
	"sync/atomic"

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

	mu sync.Mutex // guards the rest, and the entries

	stopped bool    // it lends no more
	ended   bool    // it has no entries, and takes none
	outcome Outcome // Recycled, or the first reason for abandoning
	// abandoned covers everything. After a mere overflow, streams go on recycling.
	abandoned bool

	newest *entry
	count  int         // of entries
	shared int         // how many messages have been decoded into its arenas
	pruned int         // how many entries the last pruning left
	weight int         // about how many bytes it has taken, apart from streams' messages
	index  *entryIndex // nil until Keep has many entries to search
	// building is the entry whose arena takes the next values and small messages, or nil.
	building *entry
	wraps    *heldWraps
	calls    tally

	// A call's request and its one Alloc then take no allocation.
	inline     [2]entry
	inlineUsed int
}

// newEntry returns an empty entry, which is listed unless h has ended.
func (h *holdings) newEntry() *entry {
	var e *entry
	if h.inlineUsed < len(h.inline) {
		e = &h.inline[h.inlineUsed]
		h.inlineUsed++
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
	if h.count >= 2*max(h.pruned, recentEntries) {
		h.prune()
	}
	e.listed, e.next = true, h.newest
	h.newest = e
	h.count++
}

// prune drops the older entries that have no memory to release, so that a scope can
// live through any number of calls.
func (h *holdings) prune() {
	h.count = 0
	for link := &h.newest; *link != nil; {
		e := *link
		if h.count < recentEntries || e.inUse() {
			h.count++
			link = &e.next
			continue
		}
		*link = e.next
		e.reset()
	}
	h.pruned = h.count
}

// lending is asked before each loan that lasts until h ends. Holdings that are full
// are most likely a long stream's, so they let go of everything and pin nothing.
func (h *holdings) lending() bool {
	if !h.stopped && h.outcome == Recycled && h.weight >= maxBytes {
		h.overflow()
	}
	return !h.stopped && h.outcome == Recycled
}

// lends is lending, for a caller that does not hold the lock.
func (h *holdings) lends() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.lending()
}

func (h *holdings) overflow() {
	h.outcome = Overflowed
	h.calls.settle(h.outcome)
	for e := h.newest; e != nil; e = e.next {
		if !e.ofStream {
			e.abandon()
		}
	}
}

// add takes over memory that belongs to no message.
func (h *holdings) add(memory *block.List, pin bool) {
	if !h.lending() {
		memory.Abandon()
		return
	}
	h.fill(h.newEntry(), nil, memory, pin)
}

// fill has e record a message and take over its memory, which is abandoned if h has
// stopped lending. It returns e's contents, or nil if h has ended.
func (h *holdings) fill(e *entry, message any, memory *block.List, pin bool) *contents {
	if !h.lending() {
		memory.Abandon()
	}
	if h.ended {
		return nil
	}
	h.weight += memory.Weight()
	c := h.record(e, message, pin)
	memory.MoveTo(&c.memory)
	return c
}

// holdsMemory reports whether ending h could release anything that a response may hold, but Wraps.
func (h *holdings) holdsMemory() bool {
	for e := h.newest; e != nil; e = e.next {
		if c := e.contents(); c != nil && !c.memory.Empty() && !e.ofStream {
			return true
		}
	}
	return false
}

// abandonMemory leaves what h has now to the collector.
func (h *holdings) abandonMemory() {
	for e := h.newest; e != nil; e = e.next {
		e.abandon()
	}
}

// abandon is abandonMemory, and has h lend no more.
func (h *holdings) abandon(reason Outcome) {
	if h.outcome == Recycled {
		h.outcome = reason
	}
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

// moveTo passes h's messages and memory to other, which has not ended, but for the latest messages of streams.
func (h *holdings) moveTo(other *holdings) {
	for e := h.newest; e != nil; e = e.next {
		c := e.contents()
		if c == nil || e.ofStream {
			continue
		}
		if c.arena != nil { // nothing will use the rest of it
			c.memory.Charge(c.arena.Unused())
		}
		to := other.newEntry()
		moved := other.fill(to, c.message, &c.memory, true)
		moved.kept = c.kept
		other.recordShared(to, moved, c.decoded...)
	}
}

// end empties h for good. Finish must empty the memory of the contents that it is given.
func (h *holdings) end(finish func(c *contents, ofStream bool)) {
	h.stopped, h.ended, h.index, h.building = true, true, nil, nil
	for h.newest != nil {
		e := h.newest
		h.newest = e.next
		if c := e.contents(); c != nil {
			finish(c, e.ofStream)
		}
		e.reset()
	}
}
