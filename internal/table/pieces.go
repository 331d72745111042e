package table

import (
	"bytes"
	"encoding/binary"
	"slices"
	"unsafe"

	"google.golang.org/protobuf/encoding/protowire"
)

// This file decodes a message that has arrived in pieces, whose boundaries may fall anywhere.
//
// Protobuf merges by concatenation, so the fields that lie inside one piece are decoded where
// they are. Of a field that crosses a boundary, a sub-message is entered, bytes and strings are
// copied straight to their places, and anything else is joined first.

// A Piece is part of an encoded message, which decoding only reads. gRPC's mem.Buffer is one.
type Piece interface{ ReadOnlyData() []byte }

// Whole is the Piece of a message that has only one.
type Whole []byte

// ReadOnlyData implements Piece.
func (w Whole) ReadOnlyData() []byte { return w }

// A reader is a position in a message's pieces. Its methods take sizes from 1 to what is left.
type reader struct {
	pieces  [][]byte // none is empty, and the current one is cut to its unread part
	current int
	left    int // the unread bytes of all pieces
	// beyond is how much of the message that is being decoded lies after the current piece.
	beyond int
}

// skip consumes n bytes.
func (r *reader) skip(n int) {
	r.left -= n
	for n > 0 && n >= len(r.pieces[r.current]) {
		n -= len(r.pieces[r.current])
		r.current++
	}
	if n > 0 {
		r.pieces[r.current] = r.pieces[r.current][n:]
	}
}

// peek fills dst with the next bytes, and returns it.
func (r *reader) peek(dst []byte) []byte {
	for n, i := 0, r.current; n < len(dst); i++ {
		n += copy(dst[n:], r.pieces[i])
	}
	return dst
}

// clone returns the next n bytes in an allocation of their own, which it does not zero first.
func (r *reader) clone(n int) []byte {
	last := r.current
	for ; n > len(r.pieces[last]); last++ {
		n -= len(r.pieces[last])
	}
	whole := r.pieces[last]
	r.pieces[last] = whole[:n]
	own := bytes.Join(r.pieces[r.current:last+1], nil)
	r.pieces[last] = whole
	return slices.Clip(own)
}

// head returns the next field's tag, and the sizes of its head and of the contents that follow. Only
// bytes and a group have contents. It reports false unless the field is valid and within limit bytes.
func (r *reader) head(limit int) (tag uint64, size, length int, ok bool) {
	var room [2 * binary.MaxVarintLen64]byte
	b := r.peek(room[:min(len(room), limit)])
	tag, size = varint(b, 0)
	switch kind := protowire.Type(tag & 7); {
	case size < 0:
		return 0, 0, 0, false
	case kind == protowire.StartGroupType: // it has no length, and few messages have one, so take all the rest
		return tag, size, limit - size, true
	case kind == protowire.BytesType:
		declared, end := varint(b, size)
		return tag, end, int(declared), end > 0 && declared <= uint64(limit-end)
	default:
		valueSize := protowire.ConsumeFieldValue(1, kind, b[size:])
		return tag, size + valueSize, 0, valueSize > 0
	}
}

// acrossPieces merges the next size bytes into the struct at base.
func (d *decoder) acrossPieces(t *Type, base unsafe.Pointer, size, depth int) bool {
	r := &d.reader
	d.mayLack = d.mayLack || t.hasRequired
	for floor := r.left - size; r.left > floor; {
		b := r.pieces[r.current]
		b = b[:min(len(b), r.left-floor)]
		r.beyond = r.left - floor - len(b)
		next := d.fields(t, base, b, 0, depth)
		if next == giveUp {
			return false
		}
		r.skip(next)
		if next < len(b) && !d.crossingField(t, base, r.left-floor, depth) {
			return false
		}
	}
	return true
}

// crossingField decodes a field that does not end in the current piece, but must within limit bytes.
func (d *decoder) crossingField(t *Type, base unsafe.Pointer, limit, depth int) bool {
	r := &d.reader
	tag, headSize, length, ok := r.head(limit)
	if !ok {
		return false
	}
	f := t.find(tag)
	if f == nil || f.kind == packedKind || length == 0 {
		joined := d.Pool.Get(headSize + length)
		defer d.Pool.Put(joined)
		r.skip(len(r.peek(*joined)))
		return d.fields(t, base, *joined, 0, depth) == len(*joined)
	}

	r.skip(headSize)
	p := d.place(f, base, nil)
	switch f.kind {
	case messageKind:
		left := d.onSpine && d.leaveSpine(length)
		if *(*unsafe.Pointer)(p) == nil {
			*(*unsafe.Pointer)(p) = d.take(f.messageShape, f.messageShape.size)
		} else if left || d.onSpine {
			return false // merging could join two segments
		}
		ok = d.acrossPieces(f.message, *(*unsafe.Pointer)(p), length, depth+1)
		d.returnToSpine(left)
		return ok
	case mapKind:
		e, left := d.beginEntry(f, p, nil, length)
		ok = d.acrossPieces(f.message, unsafe.Pointer(e), length, depth+1)
		return d.endEntry(f, p, e, left) && ok
	case bytesKind:
		*(*[]byte)(p) = d.readInto(d.roomForBytes(length), length)
		return true
	}
	b := d.readInto(nil, length)
	*(*string)(p) = unsafe.String(&b[0], length)
	return f.kind != utf8Kind || isUTF8(b)
}

// readInto consumes n bytes, and returns them in room, or else in an allocation of their own.
func (d *decoder) readInto(room []byte, n int) []byte {
	defer d.reader.skip(n)
	if room != nil {
		return d.reader.peek(room)
	}
	own := d.reader.clone(n)
	d.noteOrdinary(unsafe.Pointer(&own[0]), n)
	return own
}
