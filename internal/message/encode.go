package message

import (
	"bytes"

	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/proto"

	"github.com/rebuf/rebuf/internal/address"
	"github.com/rebuf/rebuf/internal/block"
	"github.com/rebuf/rebuf/internal/table"
)

// Encode returns m's pieces, which the caller frees, and how many of their bytes are m's own.
// M is of type t, and is only read.
//
// It calls encoding once, with the size, before it looks for frozen payloads. That says whether
// the bytes of a Wrap may go by reference.
func (c *Coder) Encode(
	m proto.Message, t *table.Type, encoding func(size int) (sharesWraps bool),
) (_ mem.BufferSlice, shared int, _ error) {
	if e := t.Encode(m, c.heap, table.EncodeOptions{}); e != nil {
		defer e.Release()
		pieces, shared := c.assemble(e, encoding(e.Size()))
		return pieces, shared, nil
	}
	size := proto.Size(m)
	encoding(size)
	if size < block.MinPiece {
		data, err := appendMeasured(make([]byte, 0, size), m)
		if err != nil {
			return nil, 0, err
		}
		return Unpooled(data), 0, nil
	}
	buf := c.heap.Get(size)
	data, err := appendMeasured((*buf)[:0], m)
	if err != nil {
		c.heap.Put(buf)
		return nil, 0, err
	}
	return c.Pooled(buf, data), 0, nil
}

// appendMeasured has the library encode m, straight after proto.Size.
func appendMeasured(dst []byte, m proto.Message) ([]byte, error) {
	return proto.MarshalOptions{UseCachedSize: true}.MarshalAppend(dst, m)
}

// EncodeTo appends m's encoding to dst. It only reads m, and copies each payload once.
func (c *Coder) EncodeTo(dst *bytes.Buffer, m proto.Message, t *table.Type) error {
	if e := t.Encode(m, c.heap, table.EncodeOptions{}); e != nil {
		defer e.Release()
		dst.Grow(e.Size())
		dst.Write(e.AppendTo(dst.AvailableBuffer()))
		return nil
	}
	dst.Grow(proto.Size(m))
	data, err := appendMeasured(dst.AvailableBuffer(), m)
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
