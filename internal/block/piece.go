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

// MayFind reports whether recycling is on, and anything has ever been frozen.
func (h *Heap) MayFind() bool { return h.frozen.levels.Load() != 0 && !h.Off() }

// A Match is a reference to frozen bytes, unless they must be copied. One call
// of Piece or Drop ends it.
type Match struct {
	block *block
	data  []byte
}

// Find looks for a frozen block that contains data.
func (h *Heap) Find(data []byte) Match { return Match{h.frozen.find(data), data} }

// Found reports whether there is a reference.
func (m Match) Found() bool { return m.block != nil }

// Drop gives up the reference, and reports whether there was one.
func (m Match) Drop() bool {
	if m.block != nil {
		m.block.unref()
	}
	return m.block != nil
}

// Piece returns the reference for sending, or nil if there is none. The listener
// may be nil. The caller frees the result.
func (m Match) Piece(listener Listener) mem.Buffer {
	if m.block == nil {
		return nil
	}
	p := pieces.Get().(*piece)
	p.block, p.listener, p.data = m.block, listener, m.data[:len(m.data):len(m.data)]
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
