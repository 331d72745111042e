package block

import (
	"fmt"
	"sync/atomic"

	"google.golang.org/grpc/mem"

	"github.com/rebuf/rebuf/internal/reclaim"
	"github.com/rebuf/rebuf/pool"
)

// A Heap is the source of one Recycler's memory. A nil Heap hands out blocks of
// ordinary memory, and recycles and finds nothing.
type Heap struct {
	pool    *pool.Pool
	reclaim *reclaim.Bytes // or nil
	watcher Watcher        // or nil
	full    FullWatcher    // the watcher, if it is one
	// Decoder is set once, before the heap is used.
	Decoder Decoder
	// Owner is the Recycler, whose type this package cannot name. It is set as Decoder is.
	Owner any
	off   atomic.Bool
	// offCount is how many times the heap has been turned off.
	offCount atomic.Uint32
	hasLent  atomic.Bool

	borrowed Counter
	frozen   index
	returns  returns
}

// A Decoder decodes whole messages into a heap's memory, for code that knows no protobuf.
type Decoder interface {
	// Unmarshal fills message from data, and adds what it borrows to loan.
	Unmarshal(data []byte, message any, loan *List) error
}

// stockPool is gRPC's own, from before any Install.
var stockPool = mem.DefaultBufferPool()

// applicationsPool returns the pool that gRPC would use without rebuf.
func applicationsPool() mem.BufferPool {
	p := mem.DefaultBufferPool()
	if _, installed := p.(clearing); installed {
		return stockPool
	}
	return p
}

// NewHeap returns a Heap that draws on p. The others may be nil.
func NewHeap(p *pool.Pool, reclaimed *reclaim.Bytes, watcher Watcher) *Heap {
	full, _ := watcher.(FullWatcher)
	return &Heap{pool: p, reclaim: reclaimed, watcher: watcher, full: full}
}

// NewDryRunHeap returns a Heap whose watcher takes over every allocation, so that nothing
// of it is ever reused. It therefore does not count as a heap that has lent.
func NewDryRunHeap(scratch *pool.Pool, watcher Watcher) *Heap {
	h := NewHeap(scratch, nil, watcher)
	h.hasLent.Store(true) // so that noteLending passes it over
	return h
}

// SetOff stops or resumes recycling. While it is off, new blocks are ordinary
// memory, and nothing is shared. Those that exist by then are never recycled.
func (h *Heap) SetOff(off bool) {
	if off {
		h.offCount.Add(1)
	}
	h.off.Store(off)
}

func (h *Heap) wasOffSince(offCount uint32) bool { return h.Off() || h.offCount.Load() != offCount }

// Off reports whether recycling is stopped.
func (h *Heap) Off() bool { return h == nil || h.off.Load() }

// Watcher returns the heap's Watcher if that is a FullWatcher, and otherwise nil.
func (h *Heap) Watcher() FullWatcher {
	if h == nil {
		return nil
	}
	return h.full
}

// Reclaim returns the source of memory that nobody releases. It may be nil.
func (h *Heap) Reclaim() *reclaim.Bytes { return h.reclaim }

// lenders counts the heaps that have ever made a block.
var lenders atomic.Int32

func (h *Heap) noteLending() {
	if !h.hasLent.Load() && h.hasLent.CompareAndSwap(false, true) {
		lenders.Add(1)
	}
}

// AnyHasLent reports whether any heap has ever made a block.
func AnyHasLent() bool { return lenders.Load() > 0 }

// AnyMayBeRecycled reports whether memory that exists now might be recycled, unless
// Find finds it. That is not so if h is off, and no other heap has ever lent.
func (h *Heap) AnyMayBeRecycled() bool {
	others := lenders.Load()
	if h.Off() && h.hasLent.Load() {
		others--
	}
	return others > 0
}

// Borrowed returns the bytes in pooled blocks that are neither released nor collected.
func (h *Heap) Borrowed() int64 { return max(h.borrowed.Load(), 0) }

// Get returns an uncleared buffer. With Put it makes a Heap a mem.BufferPool,
// for transports, which overwrite what they take before they read it.
func (h *Heap) Get(n int) *[]byte {
	if h.off.Load() {
		return applicationsPool().Get(n)
	}
	return h.pool.GetDirty(n)
}

// Put takes back a buffer from Get.
func (h *Heap) Put(buf *[]byte) {
	if h.off.Load() {
		applicationsPool().Put(buf)
	} else {
		h.pool.Put(buf)
	}
}

// Clearing returns the heap as a pool of zeroed buffers, for strangers' code.
func (h *Heap) Clearing() mem.BufferPool { return clearing{h} }

type clearing struct{ *Heap }

func (c clearing) Get(n int) *[]byte {
	if c.off.Load() {
		return applicationsPool().Get(n)
	}
	return c.pool.Get(n)
}

// unwritten fills dirty memory under a FullWatcher, so that a test cannot get by on zeros.
const unwritten = 0xCD

// Dirty returns a handle to n bytes that the caller must overwrite in full.
func (h *Heap) Dirty(n int) Handle {
	handle, _ := h.allocate(n)
	if h.Watcher() != nil {
		for i := range handle.slot.data {
			handle.slot.data[i] = unwritten
		}
	}
	return handle
}

// Zeroed returns a handle to n zero bytes.
func (h *Heap) Zeroed(n int) Handle {
	handle, dirty := h.allocate(n)
	if dirty {
		clear(handle.slot.data)
	}
	return handle
}

func (h *Heap) allocate(n int) (_ Handle, dirty bool) {
	CheckSize(n)
	if handle, ok := h.allocateOutsidePool(n); ok {
		return handle, false
	}
	b := h.pooledBlock(h.pool.GetDirty(n))
	return newHandle(b, b.data), true
}

// allocateOutsidePool returns n zero bytes if h is off, or its watcher wants them.
func (h *Heap) allocateOutsidePool(n int) (_ Handle, ok bool) {
	if h.Off() {
		return Plain(make([]byte, n)), true
	}
	return h.Watched(n)
}

// Watched returns n zero bytes if h has a watcher, and that wants to follow an allocation.
func (h *Heap) Watched(n int) (_ Handle, ok bool) {
	if h.watcher == nil {
		return Handle{}, false
	}
	data, watch := h.watcher.Allocate(n)
	if watch == nil {
		return Handle{}, false
	}
	b := newBlock(h, data)
	b.watch = watch
	return newHandle(b, b.data), true
}

// pooledBlock returns a block that puts buf in the pool when it is recycled.
func (h *Heap) pooledBlock(buf *[]byte) *block {
	b := newBlock(h, *buf)
	b.pooled = buf
	b.track().count(h, len(*buf))
	return b
}

// A Resource is borrowed memory that is not one run of bytes.
type Resource interface {
	// Recycle is called once nothing may use the memory, unless it was abandoned.
	Recycle()
}

// Track returns an empty handle that stands for a resource of the given size.
func (h *Heap) Track(resource Resource, size int) Handle {
	b := newBlock(h, nil)
	b.resource, b.size = resource, size
	b.track().count(h, size)
	return newHandle(b, nil)
}

// Plain returns a handle to ordinary memory, which is never recycled.
func Plain(data []byte) Handle {
	b := newBlock(nil, data)
	return newHandle(b, b.data)
}

// Unpooled returns a handle to n zero bytes of ordinary memory, which Find can find once
// they are frozen. The heap may be nil.
func (h *Heap) Unpooled(n int) Handle {
	b := newBlock(h, make([]byte, n))
	return newHandle(b, b.data)
}

// Wrap returns a frozen handle to the caller's memory. Once every handle is
// released and every piece freed or unreachable, done runs on a new goroutine.
func (h *Heap) Wrap(data []byte, done func()) Handle {
	b := newBlock(h, data)
	b.wrapped = true
	b.track().done = done
	if watcher := h.Watcher(); watcher != nil {
		b.watch = watcher.Wrap(data)
	}
	handle := newHandle(b, b.data)
	b.freeze()
	return handle
}

// CheckSize panics if n is negative.
func CheckSize(n int) {
	if n < 0 {
		panic(fmt.Sprintf("rebuf: negative size %d", n))
	}
}
