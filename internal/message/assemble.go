package message

import (
	"google.golang.org/grpc/mem"

	"github.com/rebuf/rebuf/internal/block"
	"github.com/rebuf/rebuf/internal/table"
)

// This file turns a table's encoding into gRPC's pieces.

// A readyPart is a part of an encoding that is sent from where it is: a frozen payload, or a whole
// buffer of the encoder's.
type readyPart struct {
	index int // among the encoding's parts
	piece mem.Buffer
}

// assemble returns the pieces of an encoding, and how many of their bytes are the message's. It
// copies the parts that are not ready into one buffer.
func (c *Coder) assemble(e *table.Encoder, sharesWraps bool) (_ mem.BufferSlice, shared int) {
	parts, copied := e.Parts(), e.Size()
	if copied < block.MinPiece {
		return Unpooled(e.AppendTo(make([]byte, 0, copied))), 0
	}
	var few [8]readyPart
	ready := few[:0]
	for i, part := range parts {
		piece := c.pieceOf(e, part, sharesWraps)
		if piece == nil {
			continue
		}
		ready = append(ready, readyPart{i, piece})
		copied -= len(part.Data)
		if part.Borrowed {
			shared += len(part.Data)
		}
	}
	if len(ready) == 1 && copied <= len(onePayload{}.rest) {
		return newOnePayload(parts, ready[0]), shared
	}

	buf := c.heap.Get(max(copied, block.MinPiece))
	rest := c.heap.Piece(buf, copied) // the part of buf that is in no piece yet
	pieces := make(mem.BufferSlice, 0, 2*len(ready)+1)
	written, next := (*buf)[:0], 0
	for _, r := range ready {
		if next < r.index {
			start := len(written)
			written = appendParts(written, parts[next:r.index])
			var view mem.Buffer
			view, rest = mem.SplitUnsafe(rest, len(written)-start)
			pieces = append(pieces, view)
		}
		pieces, next = append(pieces, r.piece), r.index+1
	}
	appendParts(written, parts[next:])
	if rest.Len() == 0 {
		rest.Free()
		return pieces, shared
	}
	return append(pieces, rest), shared
}

// pieceOf returns nil if a part must be copied.
func (c *Coder) pieceOf(e *table.Encoder, part table.Part, sharesWraps bool) mem.Buffer {
	if buf := e.TakeBuffer(part); buf != nil {
		return c.heap.PieceOf(buf, part.Data)
	}
	if part.Borrowed && len(part.Data) >= c.shareThreshold && block.AnyFrozen() {
		return block.Share(part.Data, sharesWraps)
	}
	return nil
}

func appendParts(dst []byte, parts []table.Part) []byte {
	for _, part := range parts {
		dst = append(dst, part.Data...)
	}
	return dst
}

// A onePayload is all that the commonest large message allocates: one frozen payload, with
// little beside it.
type onePayload struct {
	pieces     [3]mem.Buffer
	head, tail mem.SliceBuffer
	rest       [32]byte
}

func newOnePayload(parts []table.Part, r readyPart) mem.BufferSlice {
	m := new(onePayload)
	m.head = appendParts(m.rest[:0], parts[:r.index])
	m.tail = appendParts(m.rest[len(m.head):len(m.head)], parts[r.index+1:])
	m.pieces = [3]mem.Buffer{&m.head, r.piece, &m.tail}
	if len(m.tail) == 0 {
		return m.pieces[:2]
	}
	return m.pieces[:]
}
