package block

import (
	"fmt"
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
		b.record.handles.Add(1)
	}
	if b.watch != nil {
		return Handle{slot: &slot{block: b, data: data, claim: b.watch.Claim()}}
	}
	s := b.spare.Swap(nil)
	if s == nil {
		s = slots.Get().(*slot)
	}
	s.block, s.data = b, data
	return Handle{s, s.generation.Load()}
}

// live returns h's slot, or nil for the zero Handle. It panics if h is stale.
func (h Handle) live(method string) *slot {
	if h.slot != nil && h.slot.generation.Load() != h.generation {
		h.panicStale(method)
	}
	return h.slot
}

// consume is live, and makes h stale.
func (h Handle) consume(method string) *slot {
	s := h.slot
	if s == nil {
		return nil
	}
	if !s.generation.CompareAndSwap(h.generation, h.generation+1) {
		h.panicStale(method)
	}
	if s.claim != nil {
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
func (h Handle) Len() int {
	if s := h.live("Len"); s != nil {
		return len(s.data)
	}
	return 0
}

// Bytes returns the range for writing. It panics if the block is frozen.
func (h Handle) Bytes() []byte {
	s := h.live("Bytes")
	if s == nil {
		return nil
	}
	if s.block.frozen.Load() {
		panic("rebuf: Bytes of a frozen Buffer; Freeze returns its bytes for reading")
	}
	return s.data
}

// Freeze declares the whole block read-only, and returns the range.
func (h Handle) Freeze() []byte {
	s := h.live("Freeze")
	if s == nil {
		return nil
	}
	s.block.freeze()
	return s.data
}

// Wrapped reports whether the memory is the caller's own, from Wrap.
func (h Handle) Wrapped() bool {
	s := h.live("Hold")
	return s != nil && s.block.wrapped
}

// Alone reports whether nothing else, gRPC included, may still read h's block.
func (h Handle) Alone() bool {
	b := h.live("Alone").block
	return b.refs.Load() == 1 && b.abandoned.Load() == 0 && !b.isInDoubt()
}

// Ref returns a new handle to the same range.
func (h Handle) Ref() Handle {
	s := h.live("Ref")
	if s == nil {
		return Handle{}
	}
	return s.derive(0, len(s.data))
}

// Slice returns a new handle to part of the range.
func (h Handle) Slice(start, end int) Handle {
	s := h.live("Slice")
	if length := h.Len(); start < 0 || start > end || end > length {
		panic(fmt.Sprintf("rebuf: Slice(%d, %d) of a Buffer of length %d", start, end, length))
	}
	if s == nil {
		return Handle{}
	}
	return s.derive(start, end)
}

// Split shortens h to n bytes, and returns a new handle to the rest.
func (h Handle) Split(n int) Handle {
	s := h.slot
	if s == nil || s.generation.Load() != h.generation || uint(n) > uint(len(s.data)) {
		if h.live("Split") == nil && n == 0 {
			return Handle{}
		}
		panic(fmt.Sprintf("rebuf: Split(%d) of a Buffer of length %d", n, h.Len()))
	}
	rest := s.data[n:]
	s.data = s.data[:n:n]
	s.block.refs.Add(1)
	return newHandle(s.block, rest)
}

// Truncate shortens h to n bytes.
func (h Handle) Truncate(n int) {
	s := h.live("Truncate")
	s.data = s.data[:n:n]
}

func (s *slot) derive(start, end int) Handle {
	s.block.refs.Add(1)
	return newHandle(s.block, s.data[start:end:end])
}

// Release gives up the reference, and makes h stale.
func (h Handle) Release() {
	s := h.slot
	usual := s != nil && s.claim == nil && s.generation.CompareAndSwap(h.generation, h.generation+1)
	if !usual { // which is spared the call
		s = h.consume("Release")
	}
	if s != nil {
		s.release(false)
	}
}

// Abandon is Release for a holder whose slices stay in use: the bytes are left
// to the collector. It is no use for wrapped memory.
func (h Handle) Abandon() {
	if s := h.consume("Release"); s != nil {
		s.abandon(WithItsCall)
	}
}

func (s *slot) abandon(cause Cause) {
	s.block.abandon(cause)
	s.release(false)
}

// release passes callEnded on to the block's Watch.
func (s *slot) release(callEnded bool) {
	b := s.block
	method := s.method
	s.block, s.data, s.next, s.method = nil, nil, nil, nil
	if method != nil && method.Off.Load() {
		b.abandon(WithItsCall)
	}
	switch {
	case b.watch == nil:
		if !b.spare.CompareAndSwap(nil, s) {
			slots.Put(s)
		}
	case method == nil:
		b.watch.Release("", callEnded)
	default:
		b.watch.Release(method.Name, callEnded)
	}
	if b.wrapped {
		b.record.handles.Add(-1)
	}
	b.unref()
}
