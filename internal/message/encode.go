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
) (_ mem.BufferSlice, shared int, err error) {
	if e := t.Encode(m, c.heap, table.EncodeOptions{}); e != nil {
		defer e.Release()
		pieces, shared := c.assemble(e, encoding(e.Size))
		return pieces, shared, nil
	}
	size := proto.Size(m)
	encoding(size)
	pieces, err := c.Append(size, func(dst []byte) ([]byte, error) {
		return proto.MarshalOptions{UseCachedSize: true}.MarshalAppend(dst, m)
	})
	return pieces, 0, err
}

// Append has marshal append to a buffer that has the given room and is not cleared. It returns the
// result as pieces, which the caller frees.
func (c *Coder) Append(room int, marshal func(dst []byte) ([]byte, error)) (mem.BufferSlice, error) {
	buf := c.heap.Get(max(room, block.MinPiece))
	data, err := marshal((*buf)[:0:len(*buf)])
	if err == nil && address.OfBytes(data) == address.OfBytes(*buf) && len(data) >= max(len(*buf)/2, block.MinPiece) {
		return mem.BufferSlice{c.heap.Piece(buf, data[:len(data):len(data)])}, nil
	}
	// Other memory is not ours to hold on to, and short data must not pin buf while it waits to be sent.
	defer c.heap.Put(buf)
	if err != nil {
		return nil, err
	}
	if len(data) < block.MinPiece {
		return Unpooled(bytes.Clone(data)), nil
	}
	return mem.BufferSlice{c.heap.Copy(data)}, nil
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
