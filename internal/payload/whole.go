package payload

import (
	"sync/atomic"

	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/rebuf/rebuf/internal/block"
	"github.com/rebuf/rebuf/internal/idle"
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
	d := decoders.Get().(*decoder)
	d.Coder, d.lends = c, true
	decoded := d.decodeByTable(data, m, p, arenas)
	d.loan.MoveTo(loan)
	d.recycle()
	return decoded
}

// decodeByTable leaves nothing in the loan if it reports false.
func (d *decoder) decodeByTable(data mem.BufferSlice, m proto.Message, p *Plan, arenas *table.Arenas) bool {
	size, skeletonSize := data.Len(), data.Len()
	if size > ownBlockSize && len(p.fields) > 0 {
		// Payloads are copied straight from the pieces, and so not into the input.
		d.reader, d.minLength = wire.NewReader(data), ownBlockSize
		d.budget = minBudget + size/unscopedBytesPerField
		d.paths = append(d.paths, path{})
		skeletonSize += d.scan(p, size, 0, protowire.DefaultRecursionLimit)
	}
	arena, watched := d.newArena(arenas, skeletonSize)
	input := arena.Input(skeletonSize)
	asks := table.Lengths{From: ownBlockSize}
	d.unplaced = len(d.payloads)
	if d.unplaced > 0 {
		input, asks.Exactly = d.appendSkeleton(input, data, size), placeholderSize
	} else {
		input = input[:size]
		data.CopyTo(input)
	}

	// The tables store every placeholder that they meet, so none can hide in the message.
	decoded := arena.Decode(input, m, d, asks) && d.unplaced == 0
	if !decoded {
		proto.Reset(m)
		d.loan.Release()
	}
	if !decoded || arena.Used() == 0 {
		arena.Recycle()
		watched.Abandon() // nothing can use it, so the checker need not follow it
		return decoded
	}
	d.loan.Add(watched, nil)
	d.loan.Add(d.heap.Track(arena, arena.Used()), nil)
	return true
}

// newArena also returns the arena's memory if a checker is to follow the message.
func (d *decoder) newArena(arenas *table.Arenas, size int) (_ *table.Arena, watched block.Handle) {
	watched, ok := d.heap.Watched(table.WatchedSize(size))
	if !ok {
		return arenas.Get(size), block.Handle{}
	}
	arena := arenas.Watched(watched.Bytes(), size, d.heap.Watcher() != nil)
	watched.Annex(arena.Intact)
	return arena, watched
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

// An arenaBudget is the pool's budget, with a count of what arenas take of it.
type arenaBudget struct {
	idle.Budget
	kept atomic.Int64
}

func (b *arenaBudget) Reserve(bytes int64) idle.Verdict {
	verdict := b.Budget.Reserve(bytes)
	if verdict == idle.Keep {
		b.kept.Add(bytes)
	}
	return verdict
}

func (b *arenaBudget) Release(bytes int64) {
	b.kept.Add(-bytes)
	b.Budget.Release(bytes)
}

// IdleArenaBytes returns the memory of the arenas that wait for reuse.
func (c *Coder) IdleArenaBytes() int64 { return c.plans.arenaBudget.kept.Load() }

// Unmarshal implements block.Decoder.
func (c *Coder) Unmarshal(data []byte, message any, loan *block.List) error {
	m := message.(proto.Message)
	p := c.plans.of(m)
	if !p.foreign && c.tryWhole(mem.BufferSlice{mem.SliceBuffer(data)}, m, p, loan) {
		return nil
	}
	return proto.Unmarshal(data, m) // not Decode, which may have vtprotobuf's rules
}
