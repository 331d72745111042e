package block

import (
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
)

// A Handle is one reference to a range of a block. Copies of a Handle are the
// same reference. The zero Handle is empty, and never goes stale.
type Handle struct {
	slot       *slot
	generation uint64
}

// A slot is the recycled state behind a Handle. Each has its own generation:
// were it the block's, a second Release would take someone else's reference.
type slot struct {
	generation atomic.Uint64
	block      *block
	data       []byte
	// claim is for a watched block. Such a slot is never recycled, so that a
	// stale handle still finds it.
	claim Claim

	// These are for a slot in a List.
	next   *slot
	method *Method
}

var slots = sync.Pool{New: func() any { return new(slot) }}

// newHandle takes over a reference that is already counted on b.
func newHandle(b *block, data []byte) Handle {
	if b.wrapped {
		b.handles.Add(1)
	}
	if b.watch != nil {
		return Handle{slot: &slot{block: b, data: data, claim: b.watch.Claim()}}
	}
	s := slots.Get().(*slot)
	s.block, s.data = b, data
	return Handle{s, s.generation.Load()}
}

// data returns h's range, for the named method. It panics if h is stale.
func (h Handle) data(method string) []byte {
	if h.slot == nil {
		return nil
	}
	if h.slot.generation.Load() != h.generation {
		h.panicStale(method)
	}
	return h.slot.data
}

// consume makes h stale, and returns its slot, or nil for the zero Handle. It panics if h was stale.
func (h Handle) consume(method string) *slot {
	s := h.slot
	if s != nil && !s.generation.CompareAndSwap(h.generation, h.generation+1) {
		h.panicStale(method)
	}
	if s != nil && s.claim != nil {
		s.claim.Close()
	}
	return s
}

func (h Handle) panicStale(method string) {
	message := "rebuf: " + method + " of a Buffer that was already released or given to Hold"
	if h.slot.claim != nil {
		message += h.slot.claim.Stale(method)
	}
	panic(message)
}

// Len returns the length of the range.
func (h Handle) Len() int { return len(h.data("Len")) }

// Bytes returns the range for writing. It panics if the block is frozen.
func (h Handle) Bytes() []byte {
	data := h.data("Bytes")
	if h.slot != nil && h.slot.block.frozen.Load() {
		panic("rebuf: Bytes of a frozen Buffer; Freeze returns its bytes for reading")
	}
	return data
}

// Freeze declares the whole block read-only, and returns the range.
func (h Handle) Freeze() []byte {
	data := h.data("Freeze")
	if h.slot != nil {
		h.slot.block.freeze()
	}
	return data
}

// Wrapped reports whether the memory is the caller's own, from Wrap.
func (h Handle) Wrapped() bool {
	h.data("Hold")
	return h.slot != nil && h.slot.block.wrapped
}

// Alone reports whether h has a block, which nothing else, gRPC included, may still read.
func (h Handle) Alone() bool {
	return h.slot != nil && h.slot.block.refs.Load() == 1 && h.slot.block.abandoned.Load() == 0 && !h.slot.block.isInDoubt()
}

// Ref returns a new handle to the same range.
func (h Handle) Ref() Handle { return h.derive(h.data("Ref")) }

// Slice returns a new handle to part of the range.
func (h Handle) Slice(start, end int) Handle {
	data := h.data("Slice")
	if start < 0 || start > end || end > len(data) {
		panic(fmt.Sprintf("rebuf: Slice(%d, %d) of a Buffer of length %d", start, end, len(data)))
	}
	return h.derive(data[start:end:end])
}

// Split shortens h to n bytes, and returns a new handle to the rest.
func (h Handle) Split(n int) Handle {
	data := h.data("Split")
	if n < 0 || n > len(data) {
		panic(fmt.Sprintf("rebuf: Split(%d) of a Buffer of length %d", n, len(data)))
	}
	if h.slot != nil {
		h.slot.data = slices.Clip(data[:n])
	}
	return h.derive(data[n:])
}

// derive returns a new handle to data, which is in h's block.
func (h Handle) derive(data []byte) Handle {
	if h.slot == nil {
		return Handle{}
	}
	h.slot.block.refs.Add(1)
	return newHandle(h.slot.block, data)
}

// Release gives up the reference, and makes h stale.
func (h Handle) Release() {
	if s := h.consume("Release"); s != nil {
		s.release(false)
	}
}

// release passes callEnded on to the block's Watch.
func (s *slot) release(callEnded bool) {
	b, method := s.block, s.method
	s.block, s.data, s.next, s.method = nil, nil, nil, nil
	if method != nil && method.Off.Load() {
		b.abandon(WithItsCall)
	}
	switch {
	case b.watch == nil:
		slots.Put(s)
	case method == nil:
		b.watch.Release("", callEnded)
	default:
		b.watch.Release(method.Name, callEnded)
	}
	if b.wrapped {
		b.handles.Add(-1)
	}
	b.unref()
}
