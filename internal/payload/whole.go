package payload

import (
	"math"
	"weak"

	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/rebuf/rebuf/internal/block"
	"github.com/rebuf/rebuf/internal/table"
	"github.com/rebuf/rebuf/internal/wire"
)

// ownBlockSize is the length from which a payload of a whole message has a block of its
// own. It is then aligned, and can be sent on by reference. Shorter ones point into the
// arena's copy of the input.
const ownBlockSize = block.AlignedFrom

// DecodeWhole is Decode, but all of m apart from its strings and maps goes in recycled
// memory. It reports false if only its payloads could, as with Decode.
func (c *Coder) DecodeWhole(data mem.BufferSlice, m proto.Message, p *Plan, loan *block.List) (whole bool, _ error) {
	if c.tryWhole(data, m, p, loan) {
		return true, nil
	}
	return false, c.Decode(data, m, p, loan)
}

// tryWhole reports false, and lends nothing, if the table cannot decode data.
func (c *Coder) tryWhole(data mem.BufferSlice, m proto.Message, p *Plan, loan *block.List) bool {
	arenas := p.arenas()
	if arenas == nil || c.heap.Off() {
		return false
	}
	if size := data.Len(); size < ownBlockSize || len(p.fields) == 0 { // it has no payloads
		space := c.newSpace(arenas, size)
		input := space.Input(size)[:size]
		data.CopyTo(input)
		decoded := space.Decode(input, m, nil, table.Lengths{From: math.MaxInt})
		c.settle(space, decoded, m, loan)
		return decoded
	}
	d := decoders.Get().(*decoder)
	d.Coder, d.lends = c, true
	decoded := d.decodeByTable(data, m, p, arenas)
	d.loan.MoveTo(loan)
	d.recycle()
	return decoded
}

// decodeByTable leaves nothing in the loan if it reports false.
func (d *decoder) decodeByTable(data mem.BufferSlice, m proto.Message, p *Plan, arenas *table.Arenas) bool {
	// Payloads are copied straight from the pieces, and so not into the input.
	size := data.Len()
	d.reader, d.minLength = wire.NewReader(data), ownBlockSize
	d.budget = minBudget + size/unscopedBytesPerField
	d.paths = append(d.paths, path{})
	skeletonSize := size + d.scan(p, size, 0, protowire.DefaultRecursionLimit)

	space := d.newSpace(arenas, skeletonSize)
	input := space.Input(skeletonSize)
	asks := table.Lengths{From: ownBlockSize}
	d.unplaced = len(d.payloads)
	if d.unplaced > 0 {
		input, asks.Exactly = d.appendSkeleton(input, data, size), placeholderSize
	} else {
		input = input[:size]
		data.CopyTo(input)
	}

	// The tables store every placeholder that they meet, so none should be left in the message.
	decoded := space.Decode(input, m, d, asks) && d.unplaced == 0
	d.settle(space, decoded, m, &d.loan)
	if !decoded {
		d.loan.Release()
	}
	return decoded
}

// A space is where one message is decoded.
type space struct {
	*table.Arena
	watched block.Handle // of the arena's memory; zero unless a checker follows the message
}

func (c *Coder) newSpace(arenas *table.Arenas, size int) space {
	watched, ok := c.heap.Watched(table.WatchedSize(size))
	if !ok {
		return space{Arena: arenas.Get(size)}
	}
	arena := arenas.Watched(watched.Bytes(), size, c.heap.Watcher() != nil)
	watched.Annex(arena.Intact)
	return space{arena, watched}
}

// settle adds s to loan if m depends on it, and otherwise ends it.
func (c *Coder) settle(s space, decoded bool, m proto.Message, loan *block.List) {
	if !decoded {
		proto.Reset(m)
	}
	if !decoded || s.Used() == 0 {
		s.Recycle()
		s.watched.Abandon() // nothing can use it, so the checker need not follow it
		return
	}
	loan.Add(s.watched, nil)
	loan.Add(c.heap.Track(s.Arena, s.Used()), nil)
}

// Resolve implements table.Payloads.
func (d *decoder) Resolve(b []byte) []byte {
	if len(b) >= ownBlockSize { // the scan did not get that far
		return d.copyOut(payload{wire.NewReader(mem.BufferSlice{mem.SliceBuffer(b)}), len(b)})
	}
	number, ok := d.nonce.payloadOf(b)
	if !ok {
		return nil
	}
	d.unplaced--
	return d.copyOut(d.payloads[number])
}

// WatchParts returns weak pointers to up to limit of the parts that lending all of m would
// lend, beside its payloads. M has just been decoded, and is not yet shared.
func (p *Plan) WatchParts(m proto.Message, payloads [][]byte, limit int) []weak.Pointer[byte] {
	if p.arenas() == nil {
		return nil
	}
	starts := make(map[*byte]bool, len(payloads))
	for _, data := range payloads {
		starts[&data[0]] = true
	}
	return table.WatchParts(m, starts, limit)
}

// Unmarshal implements block.Decoder.
func (c *Coder) Unmarshal(data []byte, message any, loan *block.List) error {
	m := message.(proto.Message)
	p := c.plans.of(m)
	if !p.foreign && c.tryWhole(mem.BufferSlice{mem.SliceBuffer(data)}, m, p, loan) {
		return nil
	}
	return proto.Unmarshal(data, m) // not Decode, which may have vtprotobuf's rules
}
