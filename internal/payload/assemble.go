package payload

import (
	"google.golang.org/grpc/mem"

	"github.com/rebuf/rebuf/internal/block"
	"github.com/rebuf/rebuf/internal/table"
)

// This file turns a table's encoding into gRPC's pieces.

// A reference is a frozen payload that is sent from where it is.
type reference struct {
	part  int // its number among the encoding's parts
	piece mem.Buffer
}

// assemble returns the pieces of an encoding, and how many of their bytes are the message's.
func (c *Coder) assemble(encoding *table.Encoder) (_ mem.BufferSlice, shared int) {
	var few [4]reference
	references := few[:0]
	if encoding.Size() > c.shareThreshold && c.heap.MayFind() {
		for i := range encoding.Parts() {
			part, own := encoding.Part(i)
			if !own || len(part) < c.shareThreshold {
				continue
			}
			if piece := c.heap.Find(part).Piece(); piece != nil {
				references = append(references, reference{i, piece})
				shared += len(part)
			}
		}
	}
	copied := encoding.Size() - shared
	switch {
	case len(references) == 0 && copied < block.MinPiece:
		return Unpooled(appendParts(make([]byte, 0, copied), encoding, 0, encoding.Parts())), 0
	case len(references) == 1 && copied <= len(onePayload{}.rest):
		return newOnePayload(encoding, references[0]), shared
	}

	buf := c.heap.Get(max(copied, block.MinPiece))
	rest := c.heap.Piece(buf, copied) // the part of buf that is in no piece yet
	pieces := make(mem.BufferSlice, 0, 2*len(references)+1)
	written, next := (*buf)[:0], 0
	for _, r := range references {
		start := len(written)
		written, next = appendParts(written, encoding, next, r.part), r.part+1
		var view mem.Buffer
		view, rest = mem.SplitUnsafe(rest, len(written)-start)
		pieces = append(pieces, view, r.piece)
	}
	appendParts(written, encoding, next, encoding.Parts())
	if rest.Len() == 0 {
		rest.Free()
		return pieces, shared
	}
	return append(pieces, rest), shared
}

func appendParts(dst []byte, encoding *table.Encoder, from, to int) []byte {
	for i := from; i < to; i++ {
		part, _ := encoding.Part(i)
		dst = append(dst, part...)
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

func newOnePayload(encoding *table.Encoder, r reference) mem.BufferSlice {
	m := new(onePayload)
	m.head = appendParts(m.rest[:0], encoding, 0, r.part)
	m.tail = appendParts(m.rest[len(m.head):len(m.head)], encoding, r.part+1, encoding.Parts())
	m.pieces = [3]mem.Buffer{&m.head, r.piece, &m.tail}
	if len(m.tail) == 0 {
		return m.pieces[:2]
	}
	return m.pieces[:]
}
