package block

import (
	"math/bits"
	"sync/atomic"
	"weak"

	"github.com/rebuf/rebuf/internal/address"
)

// A record is the part of a block that must outlive it: its share of the
// borrowed bytes, its place in the index, and a Wrap's callback. gRPC never
// frees the pieces that are queued when a connection dies, so the record also
// closes when its block is collected.
type record struct {
	entry address.Entry[block]
	// open is set once the other fields are, and orders them for the cleanup.
	open atomic.Bool

	// These two are for pooled memory.
	heap *Heap
	size int

	// These two are for memory that was lent to a method's call.
	borrower *Method
	lent     int

	// These three are for wrapped memory.
	wrapped bool
	done    func()
	handles atomic.Int32
}

func (b *block) track() *record {
	if b.record == nil {
		b.record = new(record)
		b.record.entry.Owner = weak.Make(b)
		address.AddCleanup(b, b.record.blockCollected)
	}
	return b.record
}

// count adds to what the block has borrowed from h.
func (r *record) count(h *Heap, size int) {
	h.borrowed.Add(size)
	r.heap = h
	r.size += size
	r.open.Store(true)
}

func (r *record) lendTo(method *Method, size int) {
	r.borrower, r.lent = method, size
	r.open.Store(true)
}

func (r *record) borrowerIsOff() bool {
	return r != nil && r.borrower != nil && r.borrower.Off.Load()
}

func (r *record) blockCollected() {
	if !r.open.Load() {
		return
	}
	if r.handles.Load() > 0 {
		// The collector cannot see slices of mapped memory, so without a
		// Release nothing says that the program has finished with it.
		r.done = nil
	}
	r.close(1 << Collected)
}

// close takes the bits of the causes for which the memory was abandoned, if any.
func (r *record) close(causes uint32) {
	switch {
	case r.borrower == nil:
	case causes != 0:
		r.borrower.AbandonedBy[bits.TrailingZeros32(causes)].Add(r.lent)
	default:
		r.borrower.RecycledBytes.Add(r.lent)
	}
	r.borrower = nil
	if r.heap != nil {
		r.heap.borrowed.Add(-r.size)
		r.heap, r.size = nil, 0
	}
	listed.Remove(&r.entry)
	if r.wrapped {
		r.wrapped = false
		liveWraps.Add(-1)
	}
	if done := r.done; done != nil {
		r.done = nil
		go done() // the caller may be a transport that holds its locks
	}
	r.open.Store(false)
}
