// Package block counts references to memory, and finds frozen memory by address.
//
// A block owns the bytes. Two kinds of reference count on it: a [Handle], which
// user code or a scope holds, and a piece, which gRPC holds. The bytes go back
// to the pool when the last one goes. Nothing here holds a block strongly on
// its own account, so one that is never released is ordinary garbage.
package block

import (
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/rebuf/rebuf/pool"
)

// A Heap is the source of one Recycler's blocks. A nil Heap hands out ordinary
// memory, and recycles and finds nothing.
type Heap struct {
	pool   *pool.Pool
	lent   atomic.Bool
	frozen index
}

// NewHeap returns a Heap that draws on p.
func NewHeap(p *pool.Pool) *Heap { return &Heap{pool: p} }

// Get returns an uncleared buffer. With Put it makes a Heap a mem.BufferPool,
// for transports, which overwrite what they take before they read it.
func (h *Heap) Get(n int) *[]byte { return h.pool.GetDirty(n) }

// Put takes back a buffer from Get.
func (h *Heap) Put(buf *[]byte) { h.pool.Put(buf) }

// HasLent reports whether the heap has ever made a block.
func (h *Heap) HasLent() bool { return h.lent.Load() }

type block struct {
	// These are set before the first handle exists, and constant from then on.
	heap    *Heap
	data    []byte
	pooled  *[]byte // what goes back to the heap; nil for other memory
	wrapped bool

	refs   atomic.Int32
	frozen atomic.Bool
	// abandoned means that plain slices may outlive the references.
	abandoned atomic.Bool

	// record is made at the first Freeze or Wrap, and recycled with the block.
	record *record
}

var blocks = sync.Pool{New: func() any { return new(block) }}

func newBlock(h *Heap, data []byte) *block {
	if h != nil && !h.lent.Load() {
		h.lent.Store(true)
	}
	b := blocks.Get().(*block)
	b.heap, b.data = h, data[:len(data):len(data)]
	b.refs.Store(1)
	return b
}

// Dirty returns a handle to n bytes that the caller must overwrite in full.
func (h *Heap) Dirty(n int) Handle {
	CheckSize(n)
	if h == nil {
		return Plain(make([]byte, n))
	}
	pooled := h.Get(n)
	b := newBlock(h, *pooled)
	b.pooled = pooled
	return newHandle(b, b.data)
}

// Plain returns a handle to ordinary memory, which is never recycled.
func Plain(data []byte) Handle {
	b := newBlock(nil, data)
	return newHandle(b, b.data)
}

// Zeroed returns a handle to n zero bytes.
func (h *Heap) Zeroed(n int) Handle {
	handle := h.Dirty(n)
	if h != nil {
		clear(handle.slot.data)
	}
	return handle
}

// CheckSize panics if n is negative.
func CheckSize(n int) {
	if n < 0 {
		panic(fmt.Sprintf("rebuf: negative size %d", n))
	}
}

// Wrap returns a frozen handle to the caller's memory. Once every handle is
// released and every piece freed or unreachable, done runs on a new goroutine.
func (h *Heap) Wrap(data []byte, done func()) Handle {
	b := newBlock(h, data)
	b.wrapped = true
	b.track().done = done
	handle := newHandle(b, b.data)
	b.freeze()
	return handle
}

// freeze makes the block findable. The caller holds a reference.
func (b *block) freeze() {
	if b.frozen.Load() || !b.frozen.CompareAndSwap(false, true) {
		return
	}
	findable := b.heap != nil && len(b.data) >= MinPiece
	if findable {
		b.heap.frozen.add(b.track(), b.data)
	}
	if findable || b.wrapped {
		b.record.open.Store(true)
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

func (b *block) unref() {
	if b.refs.Add(-1) == 0 {
		b.recycle()
	}
}

func (b *block) recycle() {
	if b.frozen.Load() {
		if b.record != nil && b.record.open.Load() {
			b.record.close()
		}
		b.frozen.Store(false)
	}
	if b.abandoned.Load() {
		b.abandoned.Store(false)
	} else if b.pooled != nil {
		b.heap.Put(b.pooled)
	}
	b.heap, b.data, b.pooled, b.wrapped = nil, nil, nil, false
	blocks.Put(b)
}
