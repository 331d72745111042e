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

// AnyLent reports whether the process has ever had memory that may be reused.
func AnyLent() bool { return anyLent.Load() }

// AnyWrapped reports whether the process has a Wrap now.
func AnyWrapped() bool { return liveWraps.Load() > 0 }

// findFrozen returns a frozen block that contains data, with a reference added. If several contain
// it, as when memory is wrapped twice, it cannot know which of them the sender meant to keep alive,
// and returns nil.
func findFrozen(data []byte) (found *block) {
	ambiguous := false
	for b := range listed.Find(address.OfBytes(data), len(data)) {
		if found != nil && b.frozen.Load() {
			ambiguous = true
			break
		}
		if b.frozen.Load() && b.tryRef() {
			found = b
		}
	}
	if ambiguous {
		found.unref() // outside the loop, since this may remove it from the index
		return nil
	}
	return found
}

// Lent reports whether the byte at addr is in a block.
func Lent(addr uintptr) bool {
	for range listed.Find(addr, 1) {
		return true
	}
	return false
}

// Wrapped reports whether the byte at addr is in a Wrap.
func Wrapped(addr uintptr) bool {
	for b := range listed.Find(addr, 1) {
		if b.wrapped {
			return true
		}
	}
	return false
}

// Holds are references that keep memory from being reused while something that counts none may
// read it. Like gRPC's pieces, they may be lost to the collector, which abandons pooled memory
// and ends a Wrap. The zero value is empty, and it is not safe for concurrent use.
type Holds struct {
	blocks []*block
	Size   int // about how many bytes are held
	// Unknown stands for blocks that could not be found. Only Abandon makes those safe, by covering
	// every Buffer that exists.
	Unknown bool
}

// Add holds each block that contains the byte at addr.
func (h *Holds) Add(addr uintptr) {
	for b := range listed.Find(addr, 1) {
		if b.tryRef() {
			h.blocks, h.Size = append(h.blocks, b), h.Size+len(b.data)
		}
	}
}

// Release gives up every reference.
func (h *Holds) Release() {
	for _, b := range h.blocks {
		b.unref()
	}
	*h = Holds{}
}

// Abandon leaves the held memory to the collector. That cannot keep a Wrap's, which stays held.
func (h *Holds) Abandon() (holdsWraps bool) {
	if h.Unknown {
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
	return len(wraps) > 0
}
