// Package message turns protobuf messages into gRPC's pieces and back, in a Recycler's memory.
//
// Package table does the work for generated messages, and the protobuf library takes whatever
// that declines. This package says where the parts of a received message go, and sends frozen
// payloads (large bytes fields) by reference.
package message

import (
	"cmp"

	"github.com/rebuf/rebuf/internal/block"
	"github.com/rebuf/rebuf/internal/table"
)

// These apply when no threshold is set. Borrowing pays from a small size, as it spares the
// collector. A reference only saves a copy, and pays once it is quicker than that.
const (
	defaultThreshold      = 1 << 10
	defaultShareThreshold = 16 << 10
)

// A Coder encodes and decodes messages. It is safe for concurrent use, and its fields are constant.
type Coder struct {
	Arenas *table.Arenas
	// Threshold is the size from which a scope lends a bytes field, and shareThreshold that from which
	// a frozen one is sent by reference.
	Threshold, shareThreshold int
	heap                      *block.Heap
	bulk                      bool
}

// New returns a Coder. The threshold is 0 for the defaults. Bulk has the small parts that are not
// lent share chunks.
func New(heap *block.Heap, threshold int, bulk bool) *Coder {
	return &Coder{
		Arenas: table.NewArenas(heap.Pool.Budget()), heap: heap, bulk: bulk,
		Threshold: cmp.Or(threshold, defaultThreshold), shareThreshold: cmp.Or(threshold, defaultShareThreshold),
	}
}

// NewArena returns an arena for an encoding of the given type and size, and the list whose handle
// recycles it. If a checker follows the arena, it has the given room.
func (c *Coder) NewArena(t *table.Type, size, room int) (*table.Arena, block.List) {
	watched, isWatched := c.heap.Watched(table.PoisonTarget + room)
	if !isWatched {
		arena := c.Arenas.Get(t, size)
		return arena, c.heap.Track(arena, watched)
	}
	arena := table.Watched(watched.Bytes(), c.heap.FullWatcher() != nil)
	watched.Annex(arena.Intact)
	return arena, c.heap.Track(arena, watched)
}
