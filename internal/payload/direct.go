package payload

import (
	"reflect"
	"sync"

	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/rebuf/rebuf/internal/wire"
)

// This file is a short cut for the commonest message: one payload, in an
// exported field of the outermost struct, with little beside it. Between system
// calls code runs cold, and there the general way costs more than copying 32 KiB.

const (
	// maxRest is the most that such a message may hold beside its payload.
	maxRest = 512
	// maxLengthSize is the longest encoding of a payload's length.
	maxLengthSize = 5
)

// A layout describes a generated struct whose fields are exported.
type layout struct {
	direct   []*field // the singular bytes fields outside oneofs
	exported []int
	// hidden are where unknown fields and extensions live. Reflection cannot
	// copy them, so they must be empty.
	hidden  []int
	shadows sync.Pool // of zero messages
}

// newLayout returns nil if the type's fields are not exported.
func newLayout(p *Plan) *layout {
	l, t := new(layout), p.goType.Elem()
	for i := 1; i < t.NumField(); i++ {
		tag, kind := t.Field(i).Tag, t.Field(i).Type.Kind()
		switch {
		case t.Field(i).IsExported() && tag.Get("protobuf")+tag.Get("protobuf_oneof") != "":
			l.exported = append(l.exported, i)
		case tag != "":
			return nil
		case kind == reflect.Slice || kind == reflect.Map:
			l.hidden = append(l.hidden, i)
		case kind != reflect.Int32: // the cached size
			return nil
		}
	}
	for _, f := range p.fields {
		if f.index != 0 && t.Field(f.index).Type == reflect.TypeFor[[]byte]() {
			l.direct = append(l.direct, f)
		}
	}
	l.shadows.New = func() any { return reflect.New(t).Interface() }
	return l
}

// copyFields makes dst, which is empty, a shallow copy of src, if it can.
func (l *layout) copyFields(dst, src reflect.Value) bool {
	for _, i := range l.hidden {
		if src.Field(i).Len() > 0 {
			return false
		}
	}
	for _, i := range l.exported {
		dst.Field(i).Set(src.Field(i))
	}
	return true
}

// directPieces is all that a direct encoding allocates, if it is short enough.
type directPieces struct {
	pieces     [3]mem.Buffer
	head, tail mem.SliceBuffer
	rest       [32]byte
}

// encodeDirect returns nil pieces unless m is such a message and its payload is frozen.
func (c *Coder) encodeDirect(m proto.Message, p *Plan, size int) (_ mem.BufferSlice, shared int) {
	src := reflect.ValueOf(m).Elem()
	for _, f := range p.layout.direct {
		data := src.Field(f.index).Bytes()
		if len(data) < max(c.shareThreshold, size-maxRest) {
			continue
		}
		payload := c.heap.Find(data)
		if !payload.Found() {
			break
		}
		out := new(directPieces)
		if !out.encodeRest(src, p, f, data, size) {
			payload.Drop()
			break
		}
		out.pieces = [3]mem.Buffer{&out.head, payload.Piece(), &out.tail}
		if len(out.tail) == 0 {
			return out.pieces[:2], len(data)
		}
		return out.pieces[:], len(data)
	}
	return nil, 0
}

// encodeRest sets the head and tail. It encodes a copy of the message whose
// payload is cut so short that its real length can be written over it.
func (out *directPieces) encodeRest(src reflect.Value, p *Plan, f *field, payload []byte, size int) bool {
	shadow := p.layout.shadows.Get().(proto.Message)
	dst := reflect.ValueOf(shadow).Elem()
	defer func() {
		dst.SetZero()
		p.layout.shadows.Put(shadow)
	}()
	size += maxLengthSize - protowire.SizeBytes(len(payload))
	if size < maxLengthSize || !p.layout.copyFields(dst, src) {
		return false
	}
	dst.Field(f.index).SetBytes(payload[:maxLengthSize-1])
	rest := out.rest[:]
	if size > len(rest) {
		rest = make([]byte, size)
	}
	rest, err := p.marshal(rest[:size], shadow)
	for at := 0; err == nil; {
		number, _, n := protowire.ConsumeField(rest[at:])
		if n < 0 {
			break
		}
		at += n
		if uint64(number) == f.number {
			out.head = protowire.AppendVarint(rest[:at-maxLengthSize:at], uint64(len(payload)))
			out.tail = rest[at:]
			return true
		}
	}
	return false
}

// decodeDirect reports false unless data is such a message, and valid.
func (d *decoder) decodeDirect(data mem.BufferSlice, size int, m proto.Message, p *Plan) bool {
	var target *field
	var found payload
	var prefix int
	room := min(maxRest, d.minLength) // too little for a second payload
	r, budget := wire.NewReader(data), minBudget
	for fields := r.Fields(size); ; {
		head, ok := fields.Next(0, &budget)
		if !ok {
			break
		}
		switch {
		case target != nil:
			if head.Number == target.number {
				return false
			}
		case head.Length >= max(d.minLength, size-room) && !head.InGroup:
			target = fieldNumbered(p.layout.direct, head.Number)
			if target == nil {
				return false
			}
			found, prefix = payload{r, head.Length}, head.Prefix
		case r.Offset()+head.Length > room:
			return false
		}
	}
	if target == nil || budget == 0 {
		return false
	}
	// No later field replaces this one, so an empty value can hold its place.
	r = wire.NewReader(data)
	d.rest = append(r.Append(d.rest, prefix), 0)
	if end := found.from.Offset() + found.length; end < size {
		r.Skip(end - prefix)
		d.rest = r.Append(d.rest, size-end)
	}
	if p.unmarshal(d.rest, m) != nil {
		return false
	}
	reflect.ValueOf(m).Elem().Field(target.index).SetBytes(d.copyOut(found))
	return true
}
