package block

import (
	"math/bits"
	"sync"
	"sync/atomic"

	"github.com/rebuf/rebuf/internal/address"
)

const (
	stripeBits = 5
	levelBits  = 3 // each level's cells are 8 times the size of the last's
)

// An index finds the frozen block that contains a slice. It goes by address,
// since protobuf's reflection keeps nothing else of a slice but its length.
//
// Each level cuts the address space into cells of one size. A block is filed at
// the first level whose cells are as large as it is, under the cell where it
// starts. So an address can only be in blocks filed under its own cell or the
// one before, and a cell holds few blocks that do not overlap.
type index struct {
	levels  atomic.Uint32 // a bit for each level ever used
	_       [60]byte
	stripes [1 << stripeBits]stripe
}

type stripe struct {
	mu    sync.Mutex
	cells map[uintptr]*record
	_     [48]byte // fills the cache line
}

func levelOf(size int) int {
	return (bits.Len(uint(size-1)) + levelBits - 1) / levelBits
}

// cellKey has room for the level because cells are larger than MinPiece.
func cellKey(level int, cell uintptr) uintptr { return cell<<5 | uintptr(level) }

func (x *index) stripe(key uintptr) *stripe {
	return &x.stripes[address.Spread(key, stripeBits)]
}

func (x *index) add(r *record, data []byte) {
	level := levelOf(len(data))
	if x.levels.Load()&(1<<level) == 0 {
		x.levels.Or(1 << level)
	}
	r.index, r.start = x, address.OfBytes(data)
	r.end = r.start + uintptr(len(data))
	r.key = cellKey(level, r.start>>(level*levelBits))

	s := x.stripe(r.key)
	s.mu.Lock()
	if s.cells == nil {
		s.cells = make(map[uintptr]*record)
	}
	if r.next = s.cells[r.key]; r.next != nil {
		r.next.prev = r
	}
	s.cells[r.key] = r
	s.mu.Unlock()
}

func (x *index) remove(r *record) {
	s := x.stripe(r.key)
	s.mu.Lock()
	switch {
	case r.prev != nil:
		r.prev.next = r.next
	case r.next != nil:
		s.cells[r.key] = r.next
	default:
		delete(s.cells, r.key)
	}
	if r.next != nil {
		r.next.prev = r.prev
	}
	r.index, r.prev, r.next = nil, nil, nil
	s.mu.Unlock()
}

// find returns the one block that contains data, with a reference added. If
// several do, as when memory is wrapped twice, it cannot know which of them the
// sender meant to keep alive, and returns nil.
func (x *index) find(data []byte) *block {
	if len(data) < MinPiece {
		return nil
	}
	start := address.OfBytes(data)
	end := start + uintptr(len(data))
	var found [2]*block
	matches := found[:0]
	levels := x.levels.Load() &^ (1<<levelOf(len(data)) - 1)
	for ; levels != 0; levels &= levels - 1 {
		level := bits.TrailingZeros32(levels)
		cell := start >> (level * levelBits)
		matches = x.match(cellKey(level, cell), start, end, matches)
		matches = x.match(cellKey(level, cell-1), start, end, matches)
	}
	if len(matches) == 1 {
		return matches[0]
	}
	for _, b := range matches {
		b.unref()
	}
	return nil
}

// match appends the blocks of one cell that contain the range, up to the
// capacity of matches, and adds a reference to each.
func (x *index) match(key, start, end uintptr, matches []*block) []*block {
	s := x.stripe(key)
	s.mu.Lock()
	for r := s.cells[key]; r != nil && len(matches) < cap(matches); r = r.next {
		if r.start <= start && end <= r.end {
			// A live block keeps its bytes alive, so the address is still its own.
			if b := r.block.Value(); b != nil && b.tryRef() {
				matches = append(matches, b)
			}
		}
	}
	s.mu.Unlock()
	return matches
}
