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

// An Input is an encoded message, which decoding only reads.
type Input struct {
	Size  int
	First []byte
	// Rest has the pieces after the first, and Pool the room to join them. Both may be nil if
	// First is the whole message.
	Rest Pieces
	Pool Pool
}

// Whole returns an Input of one piece.
func Whole(data []byte) Input { return Input{Size: len(data), First: data} }

// Pieces are the parts of an encoded message.
type Pieces interface {
	// Next returns the next piece, which may be empty. It is not called after the last.
	Next() []byte
}

// A reader is a position in an Input.
type reader struct {
	current []byte // the unread part of this piece
	left    int    // the unread bytes of all pieces
	rest    Pieces
	// beyond is how much of the message that is being decoded lies after this piece.
	beyond int

	// joined is the field that crosses a boundary, as far as it has been read.
	joined []byte
	pool   Pool
	pooled *[]byte // nil while joined is in short
	short  [256]byte
	runs   [][]byte
}

// peek returns up to n of the next bytes, and at least one. N is from 1 to r.left.
func (r *reader) peek(n int) []byte {
	for len(r.current) == 0 {
		r.current = r.rest.Next()
	}
	return r.current[:min(n, len(r.current))]
}

// next consumes what peek returns.
func (r *reader) next(n int) []byte {
	run := r.peek(n)
	r.skip(len(run))
	return run
}

// skip consumes n bytes of the current piece.
func (r *reader) skip(n int) {
	r.current = r.current[n:]
	r.left -= n
}

// copyTo fills dst, which is no longer than what is left.
func (r *reader) copyTo(dst []byte) {
	for len(dst) > 0 {
		dst = dst[copy(dst, r.next(len(dst))):]
	}
}

// clone consumes n bytes, and returns them in an allocation of their own, which it does not zero first.
func (r *reader) clone(n int) []byte {
	const maxRuns = 2048 // listing tiny pieces would take more memory than they do
	left := n
	for left > 0 && len(r.runs) < maxRuns {
		run := r.next(left)
		r.runs = append(r.runs, run)
		left -= len(run)
	}
	var own []byte
	if left == 0 {
		own = slices.Clip(bytes.Join(r.runs, nil))
	} else {
		own = make([]byte, 0, n)
		for _, run := range r.runs {
			own = append(own, run...)
		}
		r.copyTo(own[n-left : n])
	}
	clear(r.runs)
	r.runs = r.runs[:0]
	return own[:n]
}

// join adds the next n bytes to r.joined.
func (r *reader) join(n int) {
	start := len(r.joined)
	if cap(r.joined)-start < n {
		larger := r.pool.Get(max(start+n, 2*start))
		copy(*larger, r.joined)
		r.releaseJoined()
		r.joined, r.pooled = *larger, larger
	}
	r.joined = r.joined[:start+n]
	r.copyTo(r.joined[start:])
}

func (r *reader) releaseJoined() {
	if r.pooled != nil {
		r.pool.Put(r.pooled)
	}
	r.joined, r.pooled = r.short[:0], nil
}

// joinVarint joins a varint, which must end while at least floor bytes are left.
func (r *reader) joinVarint(floor int) (v uint64, ok bool) {
	start := len(r.joined)
	for r.left > floor && len(r.joined)-start < binary.MaxVarintLen64 {
		r.join(1)
		if r.joined[len(r.joined)-1] < 0x80 {
			v, n := protowire.ConsumeVarint(r.joined[start:])
			return v, n > 0
		}
	}
	return 0, false
}

// joinHead joins a field's tag, and its length or its varint. It returns how many bytes of the
// field follow those. They must end while at least floor bytes are left.
func (r *reader) joinHead(floor int) (tag uint64, length int, ok bool) {
	var follows uint64
	if b := r.current; len(b) >= 2*binary.MaxVarintLen64 && protowire.Type(b[0]&7) == protowire.BytesType {
		// The head of a long field is seldom cut, so it need not be joined a byte at a time.
		var end int
		tag, end = varint(b, 0)
		if end > 0 {
			follows, end = varint(b, end)
		}
		if end < 0 || end > r.left-floor {
			return 0, 0, false
		}
		r.join(end)
		return tag, int(follows), follows <= uint64(r.left-floor)
	}
	tag, ok = r.joinVarint(floor)
	switch kind := protowire.Type(tag & 7); {
	case !ok:
	case kind == protowire.VarintType:
		_, ok = r.joinVarint(floor)
	case kind == protowire.BytesType:
		follows, ok = r.joinVarint(floor)
	case kind == protowire.Fixed32Type:
		follows = 4
	case kind == protowire.Fixed64Type:
		follows = 8
	}
	return tag, int(follows), ok && follows <= uint64(r.left-floor)
}

// fromPieces fills the struct at base from in.
func (d *decoder) fromPieces(t *Table, base unsafe.Pointer, in Input) bool {
	r := &d.reader
	r.current, r.left, r.rest, r.pool = in.First, in.Size, in.Rest, in.Pool
	r.joined = r.short[:0]
	ok := d.acrossPieces(t, base, in.Size, 0)
	r.releaseJoined()
	r.current, r.rest, r.pool, r.beyond = nil, nil, nil, 0
	return ok
}

// acrossPieces merges the next size bytes into the struct at base.
func (d *decoder) acrossPieces(t *Table, base unsafe.Pointer, size, depth int) bool {
	r := &d.reader
	d.mayLack = d.mayLack || t.hasRequired
	for floor := r.left - size; r.left > floor; {
		b := r.peek(r.left - floor)
		r.beyond = r.left - floor - len(b)
		next := d.fields(t, base, b, 0, depth)
		if next == giveUp {
			return false
		}
		r.skip(next)
		if next < len(b) && !d.crossingField(t, base, floor, depth) {
			return false
		}
	}
	return true
}

// crossingField decodes a field that does not end in the current piece.
func (d *decoder) crossingField(t *Table, base unsafe.Pointer, floor, depth int) bool {
	r := &d.reader
	r.joined = r.joined[:0]
	tag, length, ok := r.joinHead(floor)
	if !ok {
		return false
	}
	if protowire.Type(tag&7) == protowire.StartGroupType {
		length = r.left - floor // a group has no length, and few messages have one, so join all the rest
	}
	f := t.find(tag)
	if f == nil || f.kind.isNumber() || f.kind == packedKind || length == 0 {
		r.join(length)
		return d.fields(t, base, r.joined, 0, depth) == len(r.joined)
	}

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
		if left {
			d.returnToSpine()
		}
		return ok
	case mapKind:
		e, left := d.beginEntry(f, p, nil, length)
		ok = d.acrossPieces(f.message, unsafe.Pointer(e), length, depth+1)
		return d.endEntry(f, p, e, left) && ok
	case bytesKind:
		room := d.roomForBytes(length)
		if room != nil {
			r.copyTo(room)
		} else {
			room = d.cloneNext(length)
		}
		*(*[]byte)(p) = room
		return true
	}
	b := d.cloneNext(length)
	*(*string)(p) = unsafe.String(&b[0], length)
	return f.kind != utf8Kind || isUTF8(b)
}

func (d *decoder) cloneNext(n int) []byte {
	own := d.reader.clone(n)
	d.noteOrdinary(unsafe.Pointer(&own[0]), n)
	return own
}
