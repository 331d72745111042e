// Package block counts references to memory, and finds counted memory by address.
//
// A block owns the bytes. Two kinds of reference count on it: a [Handle], which
// user code or a scope holds, and a piece, which gRPC holds. The bytes go back
// to the pool when the last one goes. Nothing here holds a block strongly on
// its own account, so one that is never released is ordinary garbage.
package block

import (
	"sync"
	"sync/atomic"

	"github.com/rebuf/rebuf/internal/address"
)

type block struct {
	// These are set before the first handle exists, and constant from then on.
	heap     *Heap
	data     []byte
	pooled   *[]byte  // what goes back to the pool; nil for other memory
	resource Resource // nil unless the block stands for one
	size     int
	wrapped  bool
	received bool   // whether it came from Heap.Payload
	offCount uint32 // the heap's when the block was made
	doubts   uint32 // the process's by then
	watch    Watch

	refs   atomic.Int32
	frozen atomic.Bool
	// abandoned, unless it is 0, means that plain slices may outlive the references. It has the
	// bit of each Cause.
	abandoned atomic.Uint32

	// These are recycled with the block. The record is made at first need, and the
	// spare is a released slot, which is quicker to get than one from the pool.
	record *record
	spare  atomic.Pointer[slot]
}

var blocks = sync.Pool{New: func() any { return new(block) }}

func newBlock(h *Heap, data []byte) *block {
	b := blocks.Get().(*block)
	if h != nil {
		b.offCount = h.offCount.Load()
	}
	b.heap, b.data = h, data[:len(data):len(data)]
	b.size, b.doubts = len(data), doubts.Load()
	b.refs.Store(1)
	return b
}

// list lets a new block be found by address, as memory that may be reused must be. It returns b.
func (b *block) list() *block {
	noteLending()
	r := b.track()
	if len(b.data) > 0 {
		listed.Add(&r.entry, address.OfBytes(b.data), len(b.data))
	}
	r.open.Store(true)
	return b
}

// freeze lets the block be sent by reference. The caller holds a reference.
func (b *block) freeze() {
	if b.frozen.Load() || !b.frozen.CompareAndSwap(false, true) {
		return
	}
	if b.watch != nil {
		b.watch.Freeze()
	}
	if !anyFrozen.Load() {
		anyFrozen.Store(true)
	}
}

// tryRef adds a reference unless the last one has gone.
func (b *block) tryRef() bool {
	for refs := b.refs.Load(); refs > 0; refs = b.refs.Load() {
		if b.refs.CompareAndSwap(refs, refs+1) {
			return true
		}
	}
	return false
}

func (b *block) abandon(cause Cause) { b.abandoned.Or(1 << cause) }

func (b *block) unref() {
	if b.refs.Add(-1) == 0 {
		b.recycle()
	}
}

// isInDoubt reports whether b may be a Buffer that Holds could not find. The sender abandons its own
// scope, so received memory is left out, or one such stream would end all recycling.
func (b *block) isInDoubt() bool {
	return b.doubts != doubts.Load() && !b.received && b.resource == nil
}

func (b *block) recycle() {
	if b.heap.wasOffSince(b.offCount) || b.record.borrowerIsOff() {
		b.abandon(WithItsCall)
	}
	if b.resource != nil && b.resource.Abandoned() || b.isInDoubt() {
		b.abandon(ReadLater)
	}
	causes := b.abandoned.Load()
	abandoned := causes != 0
	if b.watch != nil {
		b.watch.End(abandoned)
	}
	if b.record != nil && b.record.open.Load() {
		b.record.close(causes)
	}
	if b.resource != nil && !abandoned {
		b.resource.Recycle()
	}
	if b.pooled != nil && !abandoned {
		b.heap.pool.Put(b.pooled)
		if b.received {
			b.heap.returns.note(len(b.data))
		}
	}
	b.heap, b.data, b.pooled, b.resource, b.watch = nil, nil, nil, nil, nil
	b.wrapped, b.received = false, false
	b.frozen, b.abandoned = atomic.Bool{}, atomic.Uint32{}
	blocks.Put(b)
}
