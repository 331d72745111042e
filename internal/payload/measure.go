package payload

import (
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/rebuf/rebuf/internal/table"
	"github.com/rebuf/rebuf/internal/wire"
)

// This file says what a scope would lend to a message, and lends nothing. Each function
// takes the encoding of m and its size. M has the Plan p, and is left alone.

// PayloadBytes returns the length of the payloads that a scope would find in data.
func (c *Coder) PayloadBytes(data mem.BufferSlice, size int, m proto.Message, p *Plan) int {
	if !c.MayHoldPayload(size, p) {
		return 0
	}
	reader, budget := wire.NewReader(data), minBudget+size/scopedBytesPerField
	return c.sumPayloads(&reader, c.dynamicPlans.detailed(m, p), size, &budget, protowire.DefaultRecursionLimit)
}

// sumPayloads takes the way of decoder.scan, without the records that decoding needs.
func (c *Coder) sumPayloads(reader *wire.Reader, p *Plan, end int, budget *int, depth int) (sum int) {
	for fields := reader.Fields(end); depth > 0; {
		head, ok := fields.Next(c.threshold, budget)
		if !ok {
			break
		}
		switch f := fieldNumbered(p.fields, head.Number); {
		case f == nil || head.InGroup:
		case f.message == nil:
			sum += head.Length
		default:
			sum += c.sumPayloads(reader, f.message, reader.Offset()+head.Length, budget, depth-1)
		}
	}
	return sum
}

// PartBytes returns the allocation, beside payloads, that lending all of m would avoid. It
// finds that by decoding data into a scratch message, so it is only for samples.
func (c *Coder) PartBytes(data mem.BufferSlice, size int, m proto.Message, p *Plan) int {
	arenas := p.arenas()
	if arenas == nil {
		return 0
	}
	input := c.heap.Get(size)
	defer c.heap.Put(input)
	data.CopyTo(*input)
	arena := arenas.Get(size)
	defer arena.Recycle()

	var inBytesFields byteCount
	if !arena.Decode(*input, m.ProtoReflect().New().Interface(), &inBytesFields, table.Lengths{From: 1}) {
		return 0
	}
	return max(arena.Used()+int(inBytesFields)-c.PayloadBytes(data, size, m, p), 0)
}

// A byteCount adds up a message's bytes fields.
type byteCount int

// Resolve implements table.Payloads. By supplying the value, it keeps the arena from counting
// the whole input as used: strings are in there too, and those are never recycled.
func (n *byteCount) Resolve(b []byte) []byte {
	*n += byteCount(len(b))
	return b
}
