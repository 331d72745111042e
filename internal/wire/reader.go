// Package wire reads the protobuf wire format from a message that arrived in
// pieces, whose boundaries may fall anywhere.
package wire

import (
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/encoding/protowire"
)

// A Reader is a position in a message. Copying it saves the position. It takes
// no references, so it is valid for as long as the caller holds the pieces.
type Reader struct {
	current []byte          // the unread part of this piece
	rest    mem.BufferSlice // the pieces after it
	offset  int
}

// NewReader returns a Reader at the start of pieces.
func NewReader(pieces mem.BufferSlice) Reader { return Reader{rest: pieces} }

// Offset returns the number of bytes read so far.
func (r *Reader) Offset() int { return r.offset }

// Next consumes and returns up to n contiguous bytes, which are read-only. For
// positive n it returns none only at the end.
func (r *Reader) Next(n int) []byte {
	for len(r.current) == 0 && len(r.rest) > 0 {
		r.current, r.rest = r.rest[0].ReadOnlyData(), r.rest[1:]
	}
	n = min(n, len(r.current))
	run := r.current[:n]
	r.current = r.current[n:]
	r.offset += n
	return run
}

// Skip consumes n bytes, or all that remain.
func (r *Reader) Skip(n int) {
	for n > 0 {
		run := r.Next(n)
		if len(run) == 0 {
			return
		}
		n -= len(run)
	}
}

// Append consumes n bytes, or all that remain, and appends them to dst.
func (r *Reader) Append(dst []byte, n int) []byte {
	for n > 0 {
		run := r.Next(n)
		if len(run) == 0 {
			break
		}
		dst = append(dst, run...)
		n -= len(run)
	}
	return dst
}

// Varint consumes a varint. It accepts what protowire.ConsumeVarint does.
func (r *Reader) Varint() (value uint64, ok bool) {
	if len(r.current) > 0 && r.current[0] < 0x80 {
		value = uint64(r.current[0])
		r.current = r.current[1:]
		r.offset++
		return value, true
	}
	if value, n := protowire.ConsumeVarint(r.current); n > 0 {
		r.current = r.current[n:]
		r.offset += n
		return value, true
	}
	for shift := 0; shift < 64; shift += 7 { // it straddles pieces, or is invalid
		run := r.Next(1)
		if len(run) == 0 || shift == 63 && run[0] > 1 {
			break
		}
		value |= uint64(run[0]&0x7f) << shift
		if run[0] < 0x80 {
			return value, true
		}
	}
	return 0, false
}

// A Field is the head of a length-delimited field.
type Field struct {
	Number uint64 // not checked against protobuf's range
	Prefix int    // the offset of its length
	Length int
	// InGroup means that Number belongs to a group and not to the message.
	InGroup bool
}

// Fields walks the length-delimited fields of one message.
type Fields struct {
	reader     *Reader
	next, end  int
	openGroups int
}

// Fields starts on the message that runs from here to the offset end.
func (r *Reader) Fields(end int) Fields { return Fields{reader: r, next: r.offset, end: end} }

// Next finds the next field of at least minLength bytes, and leaves the Reader
// at its contents, of which the caller may consume any part. Each field that it
// passes takes one from the budget.
//
// It returns false when the message or the budget ends, and at anything
// malformed: judging that is left to whoever decodes the same bytes. It never
// moves the Reader past the end of the message.
func (f *Fields) Next(minLength int, budget *int) (Field, bool) {
	for ; *budget > 0 && f.end-f.next > minLength; *budget-- {
		f.reader.Skip(f.next - f.reader.offset)
		r := *f.reader // a malformed field may run past the end
		tag, ok := r.Varint()
		prefix, length := r.offset, uint64(0)
		kind := protowire.Type(tag & 7)
		switch kind {
		case protowire.VarintType:
			_, valid := r.Varint()
			ok = ok && valid
		case protowire.Fixed32Type:
			length = 4
		case protowire.Fixed64Type:
			length = 8
		case protowire.BytesType:
			var valid bool
			length, valid = r.Varint()
			ok = ok && valid
		case protowire.StartGroupType:
			f.openGroups++
		case protowire.EndGroupType:
			f.openGroups--
		default:
			ok = false
		}
		if !ok || f.openGroups < 0 || r.offset > f.end || length > uint64(f.end-r.offset) {
			f.next = f.end
			break
		}
		f.next = r.offset + int(length)
		if kind == protowire.BytesType && int(length) >= minLength {
			*budget--
			*f.reader = r
			return Field{Number: tag >> 3, Prefix: prefix, Length: int(length), InGroup: f.openGroups > 0}, true
		}
	}
	return Field{}, false
}
