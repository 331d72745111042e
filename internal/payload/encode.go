package payload

import (
	"bytes"

	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/proto"

	"github.com/rebuf/rebuf/internal/address"
	"github.com/rebuf/rebuf/internal/block"
)

// Encode returns m's pieces, which the caller frees, and how many of their bytes are m's
// own. It only reads m. It calls sized once, with the encoding's size, before it looks for
// frozen payloads.
func (c *Coder) Encode(m proto.Message, p *Plan, sized func(int)) (_ mem.BufferSlice, shared int, _ error) {
	// vtprotobuf's code is a little quicker than the table, but cannot send by reference.
	size := 0
	byTable := p.table != nil
	if p.vtMarshal {
		size = p.size(m, false)
		sized(size)
		sized = func(int) {}
		byTable = byTable && size > c.shareThreshold && c.heap.MayFind()
	}
	if byTable {
		if encoding := p.table.Encode(m, c.heap); encoding != nil {
			defer encoding.Release()
			sized(encoding.Size())
			pieces, shared := c.assemble(encoding)
			return pieces, shared, nil
		}
	}
	if !p.vtMarshal {
		size = p.size(m, false)
		sized(size)
	}
	return c.encodeByLibrary(m, p, size)
}

// encodeByLibrary is Encode for a message that has just been measured.
func (c *Coder) encodeByLibrary(m proto.Message, p *Plan, size int) (_ mem.BufferSlice, shared int, _ error) {
	if size < block.MinPiece {
		data, err := p.marshal(make([]byte, size), m)
		if err != nil {
			return nil, 0, err
		}
		return Unpooled(data), 0, nil
	}
	if size > c.shareThreshold && p.mayHoldPayloads() && c.heap.MayFind() {
		if pieces, shared := c.encodeByReference(m, c.dynamicPlans.detailed(m, p), size); pieces != nil {
			return pieces, shared, nil
		}
	}
	buf := c.heap.Get(max(size, block.MinPiece))
	data, err := p.marshal((*buf)[:size], m)
	if err != nil {
		c.heap.Put(buf)
		return nil, 0, err
	}
	return c.Pooled(buf, data), 0, nil
}

// EncodeTo appends m's encoding to dst. It only reads m, and copies each payload once.
func (c *Coder) EncodeTo(dst *bytes.Buffer, m proto.Message, p *Plan) error {
	if p.table != nil && !p.vtMarshal {
		if encoding := p.table.Encode(m, c.heap); encoding != nil {
			defer encoding.Release()
			dst.Grow(encoding.Size())
			dst.Write(appendParts(dst.AvailableBuffer(), encoding, 0, encoding.Parts()))
			return nil
		}
	}
	size := p.size(m, false)
	dst.Grow(size)
	data, err := p.marshal(dst.AvailableBuffer()[:size], m)
	if err != nil {
		return err
	}
	dst.Write(data)
	return nil
}

// Pooled returns data, which was appended to buf, as pieces that own buf. If it
// is elsewhere, it is copied: that memory is not ours to recycle or hold on to. So is
// data that is much shorter than buf, which it would pin while it waits to be sent.
func (c *Coder) Pooled(buf *[]byte, data []byte) mem.BufferSlice {
	if address.OfBytes(data) != address.OfBytes(*buf) || max(len(data), block.MinPiece) < len(*buf)/2 {
		moved := c.heap.Get(max(len(data), block.MinPiece))
		copy(*moved, data)
		c.heap.Put(buf)
		buf = moved
	}
	return mem.BufferSlice{c.heap.Piece(buf, len(data))}
}

// Unpooled returns data as pieces, with one allocation where the obvious
// expression has two.
func Unpooled(data []byte) mem.BufferSlice {
	single := &struct {
		pieces [1]mem.Buffer
		data   mem.SliceBuffer
	}{data: data}
	single.pieces[0] = &single.data
	return single.pieces[:]
}
