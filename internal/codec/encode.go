package codec

import (
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/proto"

	"github.com/rebuf/rebuf/internal/address"
	"github.com/rebuf/rebuf/internal/block"
)

// encode returns m's pieces, and how many of their bytes are m's own. A listener,
// if there is one, is tied to one of them.
func (e *Engine) encode(m proto.Message, p *plan, listener block.Listener) (_ mem.BufferSlice, shared int, _ error) {
	size := p.size(m, false)
	if size < block.MinPiece && listener == nil {
		data, err := p.marshal(make([]byte, size), m)
		if err != nil {
			return nil, 0, err
		}
		return unpooled(data), 0, nil
	}
	if size > e.shareThreshold && len(p.fields) > 0 && e.heap.MayFind() {
		if pieces, shared := e.encodeByReference(m, p, size, listener); pieces != nil {
			return pieces, shared, nil
		}
	}
	buf := e.heap.Get(max(size, block.MinPiece))
	data, err := p.marshal((*buf)[:size], m)
	if err != nil {
		e.heap.Put(buf)
		return nil, 0, err
	}
	return e.pooled(buf, data, listener), 0, nil
}

// pooled returns data, which was appended to buf, as pieces that own buf. If it
// is elsewhere, it is copied: that memory is not ours to recycle or hold on to.
func (e *Engine) pooled(buf *[]byte, data []byte, listener block.Listener) mem.BufferSlice {
	if address.OfBytes(data) != address.OfBytes(*buf) {
		moved := e.heap.Get(max(len(data), block.MinPiece))
		copy(*moved, data)
		e.heap.Put(buf)
		buf = moved
	}
	return mem.BufferSlice{e.heap.Piece(buf, len(data), listener)}
}

// unpooled returns data as pieces, with one allocation where the obvious
// expression has two.
func unpooled(data []byte) mem.BufferSlice {
	single := &struct {
		pieces [1]mem.Buffer
		data   mem.SliceBuffer
	}{data: data}
	single.pieces[0] = &single.data
	return single.pieces[:]
}
