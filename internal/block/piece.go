package block

import (
	"sync"

	"google.golang.org/grpc/mem"
)

// MinPiece is the least capacity for which gRPC reports that it has finished
// with a buffer.
const MinPiece = 1025

// A Listener hears when gRPC frees a piece. That may be never, and may be on
// any goroutine under gRPC's locks, so Freed must not block or call gRPC.
type Listener interface{ Freed() }

// A piece is a reference that gRPC holds. It poses as the pool of a mem.Buffer
// in order to be told of the last Free. It is not a slot, because a stale Handle
// keeps its slot reachable, and a piece that gRPC loses must not be.
type piece struct {
	data     []byte
	block    *block  // for frozen memory, or else
	pooled   *[]byte // for a buffer of heap's
	heap     *Heap
	listener Listener
}

var pieces = sync.Pool{New: func() any { return new(piece) }}

// AnyFrozen reports whether Share could succeed.
func (h *Heap) AnyFrozen() bool { return h.frozen.size.Load() > 0 && !h.Off() }

// MayShare reports whether Share would succeed now.
func (h *Heap) MayShare(data []byte) bool {
	b := h.frozen.find(data)
	if b != nil {
		b.unref()
	}
	return b != nil
}

// Share returns a counted reference to data if it lies in a frozen block, and
// nil if it must be copied. The caller frees the result.
func (h *Heap) Share(data []byte) mem.Buffer {
	b := h.frozen.find(data)
	if b == nil {
		return nil
	}
	p := pieces.Get().(*piece)
	p.block, p.data = b, data[:len(data):len(data)]
	return mem.NewBuffer(&p.data, p)
}

// Piece takes over a buffer from Get(MinPiece) or larger, and returns its first
// n bytes for sending. The listener may be nil. The caller frees the result.
func (h *Heap) Piece(pooled *[]byte, n int, listener Listener) mem.Buffer {
	capacity := max(n, MinPiece)
	clear((*pooled)[n:capacity])
	p := pieces.Get().(*piece)
	p.heap, p.pooled, p.listener, p.data = h, pooled, listener, (*pooled)[:n:capacity]
	return mem.NewBuffer(&p.data, p)
}

// Get is never called: a mem.Buffer only returns memory.
func (*piece) Get(int) *[]byte { panic("rebuf: a piece is not a pool") }

func (p *piece) Put(*[]byte) {
	freed := *p
	*p = piece{}
	pieces.Put(p)
	if freed.block != nil {
		freed.block.unref()
	} else {
		freed.heap.Put(freed.pooled)
	}
	if freed.listener != nil {
		freed.listener.Freed()
	}
}
