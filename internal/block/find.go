package block

import (
	"sync/atomic"

	"github.com/rebuf/rebuf/internal/address"
)

// A message says nothing of where its bytes came from, so their blocks are found by address.
// That covers the whole process, since one Recycler's Buffer may go out on another's connection.
var (
	listed    address.Index[block]
	liveWraps atomic.Int64
	// doubts counts the times that some Buffer may have been sent where no search could find it.
	doubts atomic.Uint32
	// These are set once, and spare a program that has no use for it any searching.
	anyLent, anyFrozen atomic.Bool
)

func noteLending() {
	if !anyLent.Load() {
		anyLent.Store(true)
	}
}

// AnyLent reports whether the process has ever had memory that may be reused.
func AnyLent() bool { return anyLent.Load() }

// AnyFrozen reports whether the process has ever frozen a block.
func AnyFrozen() bool { return anyFrozen.Load() }

// AnyWrapped reports whether the process has a Wrap now.
func AnyWrapped() bool { return liveWraps.Load() > 0 }

// findFrozen returns a frozen block that contains data, with a reference added. A pooled one
// is the memory's owner, and ends the search. If several others contain it, as when memory is
// wrapped twice, it cannot know which of them the sender meant to keep alive, and returns nil.
func findFrozen(data []byte) *block {
	var few [2]*block
	matches := few[:0]
	listed.Find(address.OfBytes(data), len(data), func(b *block) bool {
		if b.frozen.Load() && b.tryRef() {
			matches = append(matches, b)
		}
		return len(matches) == 0 || len(matches) == 1 && matches[0].pooled == nil
	})
	if len(matches) == 1 {
		return matches[0]
	}
	for _, b := range matches {
		b.unref()
	}
	return nil
}

// Lent reports whether the byte at addr is in a block.
func Lent(addr uintptr) bool { return anyBlockAt(addr, func(*block) bool { return true }) }

// Wrapped reports whether the byte at addr is in a Wrap.
func Wrapped(addr uintptr) bool { return anyBlockAt(addr, func(b *block) bool { return b.wrapped }) }

func anyBlockAt(addr uintptr, matches func(*block) bool) (found bool) {
	listed.Find(addr, 1, func(b *block) bool {
		found = matches(b)
		return !found
	})
	return found
}

// Holds are references that keep memory from being reused while something that counts none may
// read it. Like gRPC's pieces, they may be lost to the collector, which abandons pooled memory
// and ends a Wrap. The zero value is empty, and it is not safe for concurrent use.
type Holds struct {
	blocks  []*block
	size    int
	unknown bool
}

// Add holds each block that contains the byte at addr.
func (h *Holds) Add(addr uintptr) {
	listed.Find(addr, 1, func(b *block) bool {
		if b.tryRef() {
			h.blocks = append(h.blocks, b)
			h.size += len(b.data)
		}
		return true
	})
}

// AddUnknown stands for blocks that could not be found. Abandon then covers every Buffer that exists.
func (h *Holds) AddUnknown() { h.unknown = true }

// HasUnknown reports whether AddUnknown has been called. Only Abandon makes those blocks safe.
func (h *Holds) HasUnknown() bool { return h.unknown }

// Size returns about how many bytes are held.
func (h *Holds) Size() int { return h.size }

// Release gives up every reference.
func (h *Holds) Release() {
	for _, b := range h.blocks {
		b.unref()
	}
	*h = Holds{}
}

// Abandon leaves the held memory to the collector. That cannot keep a Wrap's, which stays held.
func (h *Holds) Abandon() {
	if h.unknown {
		doubts.Add(1)
	}
	var wraps []*block
	for _, b := range h.blocks {
		if b.wrapped {
			wraps = append(wraps, b)
			continue
		}
		b.abandon(ReadLater)
		b.unref()
	}
	*h = Holds{blocks: wraps}
}
