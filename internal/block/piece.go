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

// Share returns a piece that refers to data, which the caller frees. It returns nil if data must
// be copied instead: it is short, or not frozen, or in a Wrap and wraps is false.
func Share(data []byte, wraps bool) mem.Buffer {
	if len(data) < MinPiece || !anyFrozen.Load() {
		return nil
	}
	b := findFrozen(data)
	if b == nil {
		return nil
	}
	if b.wrapped && !wraps {
		b.unref()
		return nil
	}
	p := pieces.Get().(*piece)
	p.block, p.data = b, data[:len(data):len(data)]
	return mem.NewBuffer(&p.data, p)
}

// Piece takes over a buffer from Get, and returns part of it for sending. The caller frees the result.
// The part's capacity is at least MinPiece, and shows nothing that was in the buffer before.
func (h *Heap) Piece(pooled *[]byte, part []byte) mem.Buffer {
	p := pieces.Get().(*piece)
	p.heap, p.pooled, p.data = h, pooled, part
	return mem.NewBuffer(&p.data, p)
}

// Copy returns a copy of data for sending, which the caller frees.
func (h *Heap) Copy(data []byte) mem.Buffer {
	buf := h.Get(max(len(data), MinPiece))
	clear((*buf)[copy(*buf, data):])
	return h.Piece(buf, (*buf)[:len(data):len(*buf)])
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
