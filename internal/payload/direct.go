package payload

import (
	"fmt"
	"reflect"
	"strings"

	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/proto"

	"github.com/rebuf/rebuf/internal/wire"
)

// This file is a short cut for decoding the commonest large message: one payload, in an
// exported field of the outermost struct, with little beside it. Between system calls code
// runs cold, and there the skeleton costs more than copying 32 KiB.

// maxRest is the most that such a message may hold beside its payload.
const maxRest = 512

// A layout describes a generated struct whose fields are exported.
type layout struct {
	direct   []*field // the singular bytes fields outside oneofs
	exported []int
	// hidden are where unknown fields and extensions live. Reflection cannot
	// copy them, so they must be empty.
	hidden []int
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
		for _, i := range l.exported {
			tag := t.Field(i).Tag.Get("protobuf")
			if t.Field(i).Type == reflect.TypeFor[[]byte]() && strings.HasPrefix(tag, fmt.Sprintf("bytes,%d,", f.number)) {
				f.index = i
				l.direct = append(l.direct, f)
			}
		}
	}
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
