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

// Config holds a Coder's settings.
type Config struct {
	Heap      *block.Heap
	Threshold int  // the size from which a bytes field is a payload; 0 for the defaults
	Bulk      bool // whether the small parts that are not lent share chunks
}

// A Coder encodes and decodes messages. It is safe for concurrent use.
type Coder struct {
	heap      *block.Heap
	arenas    *table.Arenas
	bulk      bool
	threshold int
	// shareThreshold is the size from which a frozen payload is sent by reference.
	shareThreshold int
}

// New returns a Coder.
func New(c Config) *Coder {
	return &Coder{
		heap: c.Heap, arenas: table.NewArenas(c.Heap.Pool().Budget()), bulk: c.Bulk,
		threshold:      cmp.Or(c.Threshold, defaultThreshold),
		shareThreshold: max(cmp.Or(c.Threshold, defaultShareThreshold), block.MinPiece),
	}
}

// Threshold returns the size from which a scope lends a bytes field.
func (c *Coder) Threshold() int { return c.threshold }

// IdleArenaBytes returns the memory of the arenas that wait for reuse.
func (c *Coder) IdleArenaBytes() int64 { return c.arenas.IdleBytes() }

// NewArena returns an arena for an encoding of the given type and size. The type is nil if the arena
// is to hold many things. If a checker follows the arena, watched is its memory, for Heap.Track, and
// has the given room.
func (c *Coder) NewArena(t *table.Type, size, room int) (_ *table.Arena, watched block.Handle) {
	if c.heap.IsWatched() {
		if watched, ok := c.heap.Watched(table.WatchedSize(room)); ok {
			arena := table.Watched(watched.Bytes(), c.heap.Watcher() != nil)
			watched.Annex(arena.Intact)
			return arena, watched
		}
	}
	return c.arenas.Get(t, size), block.Handle{}
}
