package message

import (
	"slices"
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

// minArenaInput is the size from which even a flat message gains from an arena. Below it, an
// allocation or two is quicker.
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
	const manyPieces, leastPiece = 2048, 256
	if len(data) > manyPieces+data.Len()/leastPiece { // listing them would take more memory than joining them
		data = mem.BufferSlice{data.MaterializeToBuffer(c.heap)}
		defer data.Free()
	}
	if t.Decodes() && c.decodeByTable(data, m, t, lending, &loan) {
		return loan, nil
	}
	// After the table has given up too, so that the error and the message are the library's.
	flat := data.MaterializeToBuffer(c.heap)
	defer flat.Free()
	return Loan{}, proto.Unmarshal(flat.ReadOnlyData(), m)
}

// decodeByTable reports false, and leaves nothing in loan, if the table gives up.
func (c *Coder) decodeByTable(data mem.BufferSlice, m proto.Message, t *table.Type, lending Lending, loan *Loan) bool {
	size, isWatched := data.Len(), c.heap.Watcher != nil
	options := table.DecodeOptions{Bulk: c.bulk, PayloadFrom: OwnBlockSize, Pool: c.heap}
	var arenaMemory block.List
	switch {
	case lending == LendPayloads:
		// To a checker, a payload would look kept for as long as a neighbour of its struct is.
		options.Bulk, options.PayloadFrom = c.bulk && !isWatched, c.Threshold
	case lending == LendWhole && (size >= min(minArenaInput, c.Threshold) || !t.IsFlat() || isWatched):
		options.Bulk = false
		options.Arena, arenaMemory = c.NewArena(t, size, table.RoomFor(size))
	}

	var source *payloadSource
	if size > options.PayloadFrom {
		source = payloadSources.Get().(*payloadSource)
		source.heap, source.lends, options.Payloads = c.heap, lending != LendNothing, source
	}
	ordinary, decoded := table.Decode(t, data, m, &options)
	if source != nil {
		loan.Memory, *source = source.lent, payloadSource{}
		payloadSources.Put(source)
	}

	if options.Arena != nil {
		used := options.Arena.Used()
		arenaMemory.Grow(used)
		arenaMemory.Weight = used
		switch {
		case used > 0 && decoded:
			arenaMemory.MoveTo(&loan.Memory)
		case isWatched: // nothing depends on it, so the checker need not follow it
			arenaMemory.Abandon()
		default:
			arenaMemory.Release(false)
		}
	}
	if !decoded {
		proto.Reset(m)
		loan.Memory.Release(false)
	}
	if !loan.Memory.Empty() {
		loan.Memory.Weight += ordinary
	}
	loan.Whole = decoded && options.Arena != nil
	return decoded
}

// A payloadSource gives the table the memory of one message's payloads.
type payloadSource struct {
	heap  *block.Heap
	lends bool
	lent  block.List
}

var payloadSources = sync.Pool{New: func() any { return new(payloadSource) }}

// Allocate implements table.Payloads.
func (s *payloadSource) Allocate(n int) []byte {
	if !s.lends {
		array, _ := s.heap.Reclaim.Array(n)
		return slices.Clip(array)
	}
	handle := s.heap.Payload(n)
	data := handle.Bytes()
	s.lent.Add(handle, nil)
	return data
}
