// Package block counts references to memory, and finds counted memory by address.
//
// A block owns the bytes. Two kinds of reference count on it: a [Handle], which
// user code or a scope holds, and a piece, which gRPC holds. The bytes go back
// to the pool when the last one goes. Nothing here holds a block strongly on
// its own account, so one that is never released is ordinary garbage.
package block

import (
	"math/bits"
	"sync"
	"sync/atomic"
	"weak"

	"github.com/rebuf/rebuf/internal/address"
)

type block struct {
	*record // recycled with the block

	// These are set before the first handle exists, and constant from then on.
	data     []byte
	pooled   *[]byte  // what goes back to the pool; nil for other memory
	resource Resource // nil unless the block stands for one
	received bool     // whether it came from Heap.Payload
	offCount uint32   // the heap's when the block was made
	doubts   uint32   // the process's by then
	watch    Watch

	refs   atomic.Int32
	frozen atomic.Bool
	// abandoned, unless it is 0, means that plain slices may outlive the references. It has the
	// bit of each Cause.
	abandoned atomic.Uint32
}

// A record is the part of a block that must outlive it. gRPC never frees the pieces that are queued
// when a connection dies, so the record also closes when its block is collected.
type record struct {
	entry address.Entry[block]
	// open is set after each change to the fields below, and so orders them for the cleanup.
	open atomic.Bool

	heap     *Heap
	size     int
	borrowed bool    // whether size counts in the heap's borrowed bytes
	borrower *Method // nil unless it was lent to a method's call

	// These are for wrapped memory.
	wrapped bool
	done    func()
	handles atomic.Int32
}

var blocks = sync.Pool{New: func() any {
	r := new(record)
	b := &block{record: r}
	r.entry.Owner = weak.Make(b)
	address.AddCleanup(b, r.blockCollected)
	return b
}}

// newBlock returns a block that has one reference. Its caller completes it, and calls start.
func newBlock(h *Heap, data []byte) *block {
	b := blocks.Get().(*block)
	if h != nil {
		b.offCount = h.offCount.Load()
	}
	b.heap, b.data, b.size, b.doubts = h, data[:len(data):len(data)], len(data), doubts.Load()
	b.refs.Store(1)
	return b
}

// start returns the first handle to a new block. From then on the block can be found by address,
// as memory that may be reused must be.
func (b *block) start() Handle {
	setOnce(&anyLent)
	if b.borrowed {
		b.heap.borrowed.Add(b.size)
	}
	if len(b.data) > 0 {
		listed.Add(&b.entry, address.OfBytes(b.data), len(b.data))
	}
	b.open.Store(true)
	return newHandle(b, b.data)
}

// freeze lets the block be sent by reference. The caller holds a reference.
func (b *block) freeze() {
	if setOnce(&b.frozen) && b.watch != nil {
		b.watch.Freeze()
	}
	setOnce(&anyFrozen)
}

// setOnce sets a flag, and reports whether it was clear. It writes only then, since cores share the flag.
func setOnce(flag *atomic.Bool) bool { return !flag.Load() && !flag.Swap(true) }

// tryRef adds a reference unless the last one has gone.
func (b *block) tryRef() bool { return addIfPositive(&b.refs, 1) }

// addIfPositive adds delta to a count that is positive, and reports whether it was.
func addIfPositive(count *atomic.Int32, delta int32) bool {
	for n := count.Load(); n > 0; n = count.Load() {
		if count.CompareAndSwap(n, n+delta) {
			return true
		}
	}
	return false
}

func (b *block) abandon(cause Cause) { b.abandoned.Or(1 << cause) }

// isInDoubt reports whether b may be a Buffer that Holds could not find. The sender abandons its own
// scope, so received memory is left out, or one such stream would end all recycling.
func (b *block) isInDoubt() bool {
	return b.doubts != doubts.Load() && !b.received && b.resource == nil
}

// unref gives up a reference, and recycles b if that was the last.
func (b *block) unref() {
	if b.refs.Add(-1) != 0 {
		return
	}
	heap := b.heap
	if heap.Off() || heap.offCount.Load() != b.offCount {
		b.abandon(WithItsCall)
	}
	if b.resource != nil && b.resource.Abandoned() || b.isInDoubt() {
		b.abandon(ReadLater)
	}
	causes := b.abandoned.Load()
	if b.watch != nil {
		b.watch.End(causes != 0)
	}
	b.close(causes)
	if b.resource != nil && causes == 0 {
		b.resource.Recycle()
	}
	if b.pooled != nil && causes == 0 {
		heap.Pool.Put(b.pooled)
		if b.received {
			heap.returns.note(len(b.data))
		}
	}
	*b = block{record: b.record}
	blocks.Put(b)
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
		r.borrower.AbandonedBy[bits.TrailingZeros32(causes)].Add(r.size)
	default:
		r.borrower.RecycledBytes.Add(r.size)
	}
	if r.borrowed {
		r.heap.borrowed.Add(-r.size)
	}
	listed.Remove(&r.entry)
	if r.wrapped {
		liveWraps.Add(-1)
	}
	if r.done != nil {
		go r.done() // the caller may be a transport that holds its locks
	}
	r.heap, r.borrower, r.done, r.borrowed, r.wrapped = nil, nil, nil, false, false
	r.open.Store(false)
}
