package message

import (
	"google.golang.org/grpc/mem"

	"github.com/rebuf/rebuf/internal/block"
	"github.com/rebuf/rebuf/internal/table"
)

// This file turns a table's encoding into gRPC's pieces.

// A readyRun is a run of an encoding that is sent from where it is: a frozen payload, or most of
// a buffer of the encoder's.
type readyRun struct {
	index int // among the encoding's runs
	piece mem.Buffer
}

// assemble returns the pieces of an encoding, and how many of their bytes are the message's. It
// copies the runs that are not ready into one buffer.
func (c *Coder) assemble(e *table.Encoder, sharesWraps bool) (_ mem.BufferSlice, shared int) {
	if e.Size < block.MinPiece {
		return Unpooled(appendRuns(make([]byte, 0, e.Size), e.Runs)), 0
	}
	ready, copied := make([]readyRun, 0, 8), e.Size
	for i, run := range e.Runs {
		var piece mem.Buffer
		if buf := e.TakeBuffer(i); buf != nil {
			piece = c.heap.Piece(buf, run)
		} else if len(run) >= c.shareThreshold {
			piece = block.Share(run, sharesWraps)
			if piece != nil {
				shared += len(run)
			}
		}
		if piece != nil {
			ready, copied = append(ready, readyRun{i, piece}), copied-len(run)
		}
	}
	if len(ready) == 1 && copied <= len(onePayload{}.rest) {
		return newOnePayload(e.Runs, ready[0]), shared
	}

	buf := c.heap.Get(max(copied, block.MinPiece))
	clear((*buf)[copied:])
	rest := c.heap.Piece(buf, (*buf)[:copied:len(*buf)]) // the part of buf that is in no piece yet
	pieces := make(mem.BufferSlice, 0, 2*len(ready)+1)
	written, next := (*buf)[:0], 0
	for _, r := range ready {
		start := len(written)
		written = appendRuns(written, e.Runs[next:r.index])
		if len(written) > start {
			var view mem.Buffer
			view, rest = mem.SplitUnsafe(rest, len(written)-start)
			pieces = append(pieces, view)
		}
		pieces, next = append(pieces, r.piece), r.index+1
	}
	appendRuns(written, e.Runs[next:])
	if rest.Len() == 0 {
		rest.Free()
		return pieces, shared
	}
	return append(pieces, rest), shared
}

func appendRuns(dst []byte, runs [][]byte) []byte {
	for _, run := range runs {
		dst = append(dst, run...)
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

func newOnePayload(runs [][]byte, r readyRun) mem.BufferSlice {
	m := new(onePayload)
	m.head = appendRuns(m.rest[:0], runs[:r.index])
	m.tail = appendRuns(m.rest[len(m.head):len(m.head)], runs[r.index+1:])
	m.pieces = [3]mem.Buffer{&m.head, r.piece, &m.tail}
	if len(m.tail) == 0 {
		return m.pieces[:2]
	}
	return m.pieces[:]
}
