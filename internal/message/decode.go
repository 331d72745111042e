package message

import (
	"sync"

	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/proto"

	"github.com/rebuf/rebuf/internal/block"
	"github.com/rebuf/rebuf/internal/table"
)

// A Lending says which parts of a message go in recycled memory.
type Lending uint8

const (
	// LendNothing leaves it all to the collector.
	LendNothing Lending = iota
	// LendPayloads lends its large bytes fields.
	LendPayloads
	// LendWhole lends all but its strings and maps.
	LendWhole
)

// OwnBlockSize is the length from which a bytes field of a whole message has a block of its own.
// It is then aligned, and can be sent on by reference.
const OwnBlockSize = block.AlignedFrom

// minArenaInput is the size from which even a flat message gains from an arena.
const minArenaInput = 256

// A Loan is what a message has borrowed.
type Loan struct {
	Memory block.List
	// Whole means that the message's structs are borrowed too.
	Whole bool
}

// Decode fills m, which is of type t, from data, to which it keeps no reference. The caller owns
// the Loan. That is empty if the library had to decode the message.
func (c *Coder) Decode(data mem.BufferSlice, m proto.Message, t *table.Type, lending Lending) (loan Loan, _ error) {
	in := table.Input{Size: data.Len(), Pool: c.heap}
	if len(data) > 0 {
		in.First = data[0].ReadOnlyData()
	}
	if t.Decodes() && c.decodeByTable(in, data, m, t, lending, &loan) {
		return loan, nil
	}
	// After the table has given up too, so that the error and the message are the library's.
	if len(in.First) == in.Size {
		return Loan{}, proto.Unmarshal(in.First, m)
	}
	flat := c.heap.Get(in.Size)
	data.CopyTo(*flat)
	err := proto.Unmarshal(*flat, m)
	c.heap.Put(flat)
	return Loan{}, err
}

// decodeByTable reports false, and leaves nothing in loan, if the table gives up.
func (c *Coder) decodeByTable(
	in table.Input, data mem.BufferSlice, m proto.Message, t *table.Type, lending Lending, loan *Loan,
) bool {
	options := table.DecodeOptions{Bulk: c.bulk, PayloadFrom: OwnBlockSize}
	var watched block.Handle
	switch lending {
	case LendWhole:
		if in.Size < min(minArenaInput, c.threshold) && t.IsFlat() && !c.heap.IsWatched() {
			break // an allocation or two is quicker than taking an arena
		}
		options.Bulk = false
		options.Arena, watched = c.NewArena(t, in.Size, table.RoomFor(in.Size))
	case LendPayloads:
		// To a checker, a payload would look kept for as long as a neighbour of its struct is.
		options.Bulk, options.PayloadFrom = c.bulk && !c.heap.IsWatched(), c.threshold
	case LendNothing:
	}

	var s *source
	if len(in.First) < in.Size || in.Size > options.PayloadFrom {
		s = sources.Get().(*source)
		s.heap, s.rest, s.lends = c.heap, data[1:], lending != LendNothing
		in.Rest, options.Payloads = s, s
	}
	ordinary, decoded := t.Decode(in, m, &options)
	if s != nil {
		loan.Memory = s.payloads
		*s = source{}
		sources.Put(s)
	}

	if !decoded {
		proto.Reset(m)
		loan.Memory.Release()
	}
	if options.Arena != nil {
		loan.Whole = decoded
		c.keepOrRecycleArena(options.Arena, watched, decoded, &loan.Memory)
	}
	if !loan.Memory.Empty() {
		loan.Memory.Charge(ordinary)
	}
	return decoded
}

// keepOrRecycleArena adds an arena to memory if a decoded message depends on it, and otherwise ends it.
func (c *Coder) keepOrRecycleArena(arena *table.Arena, watched block.Handle, decoded bool, memory *block.List) {
	if used := arena.Used(); decoded && used > 0 {
		memory.Add(c.heap.Track(arena, used, watched), nil)
		return
	}
	arena.Recycle()
	watched.Abandon() // nothing can use it, so the checker need not follow it
}

// A source gives the table one message's pieces, and the memory of its payloads.
type source struct {
	heap     *block.Heap
	rest     mem.BufferSlice
	lends    bool
	payloads block.List
}

var sources = sync.Pool{New: func() any { return new(source) }}

// Next implements table.Pieces.
func (s *source) Next() []byte {
	piece := s.rest[0]
	s.rest = s.rest[1:]
	return piece.ReadOnlyData()
}

// Allocate implements table.Payloads.
func (s *source) Allocate(n int) []byte {
	if s.lends {
		handle := s.heap.Payload(n)
		data := handle.Bytes()
		s.payloads.Add(handle, nil)
		return data
	}
	array, _ := s.heap.Reclaim().Array(n)
	if array == nil {
		return nil
	}
	return array[:n:n]
}
