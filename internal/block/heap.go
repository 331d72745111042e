package block

import (
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/rebuf/rebuf/internal/bufpool"
	"github.com/rebuf/rebuf/internal/reclaim"
	"github.com/rebuf/rebuf/internal/stock"
)

// A Heap is the source of one Recycler's memory. A nil Heap hands out blocks of
// ordinary memory, and recycles nothing.
type Heap struct {
	// These are constant.
	Pool    *bufpool.Pool
	Reclaim *reclaim.Bytes // for received payloads; nil unless the program has asked for it
	Watcher Watcher        // or nil
	full    FullWatcher    // the Watcher, if it is one

	off atomic.Bool
	// offCount is how many times the heap has been turned off.
	offCount atomic.Uint32
	borrowed Counter
	returns  returns
}

// NewHeap returns a Heap that draws on p. The others may be nil.
func NewHeap(p *bufpool.Pool, reclaimed *reclaim.Bytes, watcher Watcher) *Heap {
	full, _ := watcher.(FullWatcher)
	return &Heap{Pool: p, Reclaim: reclaimed, Watcher: watcher, full: full}
}

// SetOff stops or resumes recycling. While it is off, new blocks are ordinary
// memory, and nothing is shared. Those that exist by then are never recycled.
func (h *Heap) SetOff(off bool) {
	if off {
		h.offCount.Add(1)
	}
	h.off.Store(off)
}

// Off reports whether recycling is stopped.
func (h *Heap) Off() bool { return h == nil || h.off.Load() }

// FullWatcher returns the heap's Watcher if it is one, and otherwise nil.
func (h *Heap) FullWatcher() FullWatcher {
	if h == nil {
		return nil
	}
	return h.full
}

// Borrowed returns the bytes in pooled blocks that are neither released nor collected.
func (h *Heap) Borrowed() int64 { return max(h.borrowed.Load(), 0) }

// Get returns an uncleared buffer, for code of rebuf's that overwrites it.
func (h *Heap) Get(n int) *[]byte {
	if h.off.Load() {
		return stock.Pool.Get(n)
	}
	return h.Pool.GetDirty(n)
}

// Put takes back a buffer from Get.
func (h *Heap) Put(buf *[]byte) {
	if h.off.Load() {
		stock.Pool.Put(buf)
	} else {
		h.Pool.Put(buf)
	}
}

// unwritten fills dirty memory under a FullWatcher, so that a test cannot get by on zeros.
const unwritten = 0xCD

// Allocate returns a handle to n bytes. Unless they are zeroed, the caller must overwrite them in full.
func (h *Heap) Allocate(n int, zeroed bool) Handle {
	CheckSize(n)
	handle, fresh := h.allocateOutsidePool(n)
	if !fresh {
		handle = h.pooledHandle(h.Pool.GetDirty(n), false)
	}
	if zeroed && !fresh {
		clear(handle.slot.data)
	}
	for i := 0; !zeroed && h.FullWatcher() != nil && i < n; i++ {
		handle.slot.data[i] = unwritten
	}
	return handle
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
	if h.Watcher == nil {
		return Handle{}, false
	}
	data, watch := h.Watcher.Allocate(n)
	if watch == nil {
		return Handle{}, false
	}
	b := newBlock(h, data)
	b.watch = watch
	return b.start(), true
}

// pooledHandle returns the handle to a block that puts buf in the pool when it is recycled.
func (h *Heap) pooledHandle(buf *[]byte, received bool) Handle {
	b := newBlock(h, *buf)
	b.pooled, b.borrowed, b.received = buf, true, received
	return b.start()
}

// A Resource is borrowed memory that is not one run of bytes.
type Resource interface {
	// Abandoned reports whether something that has no reference may still use the memory.
	Abandoned() bool
	// Recycle is called once nothing may use the memory, unless it was abandoned.
	Recycle()
}

// Track returns a list whose one handle stands for a resource, and has no size until it grows. It takes
// over watched, which is the zero Handle, or else the memory from Watched that expires with the resource.
func (h *Heap) Track(resource Resource, watched Handle) (l List) {
	handle := watched
	if handle.slot == nil {
		handle = newBlock(h, nil).start()
	}
	b := handle.slot.block
	b.resource, b.size, b.borrowed = resource, 0, true
	l.Add(handle, nil)
	return l
}

// Plain returns a handle to ordinary memory, which is never recycled.
func Plain(data []byte) Handle { return newHandle(newBlock(nil, data), slices.Clip(data)) }

// Unpooled returns a handle to n zero bytes of ordinary memory, which the caller may refill
// while the handle is Alone. The heap may be nil.
func (h *Heap) Unpooled(n int) Handle { return newBlock(h, make([]byte, n)).start() }

// Wrap returns a frozen handle to the caller's memory. Once every handle is
// released and every piece freed or unreachable, done runs on a new goroutine.
func (h *Heap) Wrap(data []byte, done func()) Handle {
	b := newBlock(h, data)
	b.wrapped, b.done = true, done
	liveWraps.Add(1)
	if watcher := h.FullWatcher(); watcher != nil {
		b.watch = watcher.Wrap(data)
	}
	handle := b.start()
	b.freeze()
	return handle
}

// CheckSize panics if n is negative.
func CheckSize(n int) {
	if n < 0 {
		panic(fmt.Sprintf("rebuf: negative size %d", n))
	}
}
