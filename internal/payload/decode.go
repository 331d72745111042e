package payload

import (
	"sync"

	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/rebuf/rebuf/internal/block"
	"github.com/rebuf/rebuf/internal/wire"
)

// Decode fills m from data. Payloads go in recycled memory, added to loan, or
// in ordinary memory if loan is nil.
func (c *Coder) Decode(data mem.BufferSlice, m proto.Message, p *Plan, loan *block.List) error {
	if p.vtAlias && loan == nil {
		proto.Reset(m)
		return m.(vtAliaser).UnmarshalVTUnsafe(c.gather(data))
	}
	// From one piece into ordinary memory, the library copies just once as well.
	if p.mayHoldPayloads() && (loan != nil || len(data) > 1) {
		lifted := c.lift(data, m, p, loan)
		if lifted {
			return nil
		}
	}
	// After a failed lift too, so that the error and the message are the library's.
	switch len(data) {
	case 0:
		return p.unmarshal(nil, m)
	case 1:
		return p.unmarshal(data[0].ReadOnlyData(), m)
	}
	flat := c.heap.Get(data.Len())
	data.CopyTo(*flat)
	err := p.unmarshal(*flat, m)
	c.heap.Put(flat)
	return err
}

// gather copies data into ordinary memory.
func (c *Coder) gather(data mem.BufferSlice) []byte {
	d := decoders.Get().(*decoder)
	defer d.recycle()
	d.Coder = c
	return d.copyOut(payload{wire.NewReader(data), data.Len()})
}

// A decoder is the scratch space for lifting the payloads of one message.
type decoder struct {
	*Coder
	reader    wire.Reader
	minLength int // of a payload
	// budget is how many more fields to look at. Where fields are tiny, going
	// through them all would cost more than a payload behind them could repay.
	budget   int
	edits    []edit
	payloads []payload
	paths    []path // paths[0] is the message itself
	nonce    nonce

	unplaced int
	lends    bool
	loan     block.List
	runs     [][]byte
	rest     []byte // for decodeDirect
}

const (
	// minBudget is the fields that a scan may look at in a message of any size.
	minBudget = 32
	// It may look at one more for each so many bytes. Outside scopes there is less to gain.
	scopedBytesPerField   = 256
	unscopedBytesPerField = 4096
)

type payload struct {
	from   wire.Reader
	length int
}

// A path is a node in the tree of fields that the scan entered. All the
// occurrences of a field share one, whichever elements they end up in.
type path struct {
	field          *field
	child, sibling int // 0 for none
	hasPayload     bool
}

var decoders = sync.Pool{New: func() any { return new(decoder) }}

// lift decodes data with its payloads copied straight from the pieces. It reports
// false if there is no payload, the rest is invalid, or a placeholder went missing.
func (c *Coder) lift(data mem.BufferSlice, m proto.Message, p *Plan, loan *block.List) bool {
	size, minLength, bytesPerField := data.Len(), c.unscopedThreshold, unscopedBytesPerField
	if loan != nil {
		minLength, bytesPerField = c.threshold, scopedBytesPerField
	}
	if size <= minLength {
		return false
	}
	p = c.dynamicPlans.detailed(m, p)
	d := decoders.Get().(*decoder)
	defer d.recycle()
	d.Coder, d.lends = c, loan != nil
	d.minLength, d.budget = minLength, minBudget+size/bytesPerField
	lifted := false
	if p.layout != nil && len(p.layout.direct) > 0 {
		lifted = d.decodeDirect(data, size, m, p)
	}
	if !lifted {
		lifted = d.decodeSkeleton(data, size, m, p)
	}
	if lifted && loan != nil {
		*loan = d.loan
	}
	return lifted
}

func (d *decoder) decodeSkeleton(data mem.BufferSlice, size int, m proto.Message, p *Plan) bool {
	d.reader = wire.NewReader(data)
	d.paths = append(d.paths, path{})
	growth := d.scan(p, size, 0, protowire.DefaultRecursionLimit)
	d.unplaced = len(d.payloads)
	if d.unplaced == 0 {
		return false
	}
	skeleton := d.heap.Get(size + growth)
	err := p.unmarshal(d.appendSkeleton((*skeleton)[:0], data, size), m)
	d.heap.Put(skeleton)
	if err != nil {
		return false
	}
	d.place(m.ProtoReflect(), 0)
	if d.unplaced > 0 {
		// Most likely a later field overwrote it, which no usual encoder does.
		// Starting again makes sure that it is not hiding somewhere else.
		proto.Reset(m)
		d.loan.Release()
		return false
	}
	return true
}

func (d *decoder) recycle() {
	*d = decoder{
		edits: emptied(d.edits), payloads: emptied(d.payloads), paths: emptied(d.paths),
		runs: emptied(d.runs), rest: d.rest[:0],
	}
	decoders.Put(d)
}

// scan records the payloads in the message that ends at the given offset, and
// returns how many bytes longer its skeleton is.
func (d *decoder) scan(p *Plan, end, parent, depth int) (growth int) {
	for fields := d.reader.Fields(end); depth > 0; {
		head, ok := fields.Next(d.minLength, &d.budget)
		if !ok {
			break
		}
		f := fieldNumbered(p.fields, head.Number)
		if f == nil || head.InGroup {
			continue
		}
		index, found, body := len(d.edits), len(d.payloads), d.reader.Offset()
		node := d.enter(parent, f)
		d.edits = append(d.edits, edit{head.Prefix, body, head.Length, placeholderSize, found})
		if f.message == nil {
			d.payloads = append(d.payloads, payload{d.reader, head.Length})
		} else {
			length := head.Length + d.scan(f.message, body+head.Length, node, depth-1)
			d.edits[index].newLength, d.edits[index].payload = length, enclosing
		}
		if len(d.payloads) == found {
			d.edits = d.edits[:index]
			continue
		}
		d.paths[node].hasPayload = true
		growth += d.edits[index].growth()
	}
	return growth
}

func (d *decoder) enter(parent int, f *field) int {
	first := d.paths[parent].child
	for node := first; node != 0; node = d.paths[node].sibling {
		if d.paths[node].field == f {
			return node
		}
	}
	d.paths[parent].child = len(d.paths)
	d.paths = append(d.paths, path{field: f, sibling: first})
	return len(d.paths) - 1
}

func (d *decoder) appendSkeleton(dst []byte, data mem.BufferSlice, size int) []byte {
	d.nonce.renew()
	r := wire.NewReader(data)
	for _, e := range d.edits {
		dst = r.Append(dst, e.prefix-r.Offset())
		dst = protowire.AppendVarint(dst, uint64(e.newLength))
		r.Skip(e.body - e.prefix)
		if e.payload != enclosing {
			dst = d.nonce.appendPlaceholder(dst, e.payload)
			r.Skip(e.oldLength)
		}
	}
	return r.Append(dst, size-r.Offset())
}

// place replaces the placeholders in m, following the paths below parent.
func (d *decoder) place(m protoreflect.Message, parent int) {
	for node := d.paths[parent].child; node != 0; node = d.paths[node].sibling {
		desc := d.paths[node].field.desc
		switch {
		case !d.paths[node].hasPayload || !m.Has(desc): // a later field may have cleared it
		case desc.IsMap():
			d.placeInMap(m.Mutable(desc).Map(), d.paths[node].child)
		case desc.IsList():
			list := m.Mutable(desc).List()
			for i := 0; i < list.Len() && d.unplaced > 0; i++ {
				if filled, ok := d.fill(list.Get(i), node); ok {
					list.Set(i, filled)
				}
			}
		default:
			if filled, ok := d.fill(m.Get(desc), node); ok {
				m.Set(desc, filled)
			}
		}
	}
}

func (d *decoder) placeInMap(entries protoreflect.Map, valueNode int) {
	entries.Range(func(key protoreflect.MapKey, value protoreflect.Value) bool {
		if filled, ok := d.fill(value, valueNode); ok {
			entries.Set(key, filled)
		}
		return d.unplaced > 0
	})
}

// fill returns the payload that value stands for, if any. A message is filled
// in place.
func (d *decoder) fill(value protoreflect.Value, node int) (protoreflect.Value, bool) {
	if d.paths[node].field.message != nil {
		d.place(value.Message(), node)
	} else if number, ok := d.nonce.payloadOf(value.Bytes()); ok {
		d.unplaced--
		return protoreflect.ValueOfBytes(d.copyOut(d.payloads[number])), true
	}
	return protoreflect.Value{}, false
}

func (d *decoder) copyOut(p payload) []byte {
	if d.lends {
		handle := d.heap.Payload(p.length)
		data := p.from.Append(handle.Bytes()[:0], p.length)
		d.loan.Add(handle, nil)
		return data
	}
	defer func() { d.runs = emptied(d.runs) }()
	for r, left := p.from, p.length; left > 0; {
		if len(d.runs) == maxScratch/2 { // listing tiny pieces would take more memory than they do
			return p.from.Append(make([]byte, 0, p.length), p.length)
		}
		run := r.Next(left)
		d.runs = append(d.runs, run)
		left -= len(run)
	}
	return d.heap.Reclaim().Join(d.runs) // unlike make, it does not zero first
}
