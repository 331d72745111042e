package block

import (
	"sync"

	"google.golang.org/grpc/mem"
)

// MinPiece is the least capacity for which gRPC reports that it has finished
// with a buffer.
const MinPiece = 1025

// A piece is a reference that gRPC holds. It poses as the pool of a mem.Buffer
// in order to be told of the last Free. It is not a slot, because a stale Handle
// keeps its slot reachable, and a piece that gRPC loses must not be.
type piece struct {
	data   []byte
	block  *block  // for frozen memory, or else
	pooled *[]byte // for a buffer of heap's
	heap   *Heap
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

// IsWrapped reports whether Find finds data in a Wrap.
func (h *Heap) IsWrapped(data []byte) bool {
	m := h.Find(data)
	defer m.Drop()
	return m.Found() && m.block.wrapped
}

// Found reports whether there is a reference.
func (m Match) Found() bool { return m.block != nil }

// Drop gives up the reference, and reports whether there was one.
func (m Match) Drop() bool {
	if m.block != nil {
		m.block.unref()
	}
	return m.block != nil
}

// Piece returns the reference for sending, or nil if there is none. The caller frees
// the result.
func (m Match) Piece() mem.Buffer {
	if m.block == nil {
		return nil
	}
	p := pieces.Get().(*piece)
	p.block, p.data = m.block, m.data[:len(m.data):len(m.data)]
	return mem.NewBuffer(&p.data, p)
}

// Piece takes over a buffer from Get(MinPiece) or larger, and returns its first
// n bytes for sending. The caller frees the result.
func (h *Heap) Piece(pooled *[]byte, n int) mem.Buffer {
	capacity := max(n, MinPiece)
	clear((*pooled)[n:capacity])
	p := pieces.Get().(*piece)
	p.heap, p.pooled, p.data = h, pooled, (*pooled)[:n:capacity]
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
}
