package block

import (
	"math/bits"
	"sync"
	"sync/atomic"

	"github.com/rebuf/rebuf/internal/address"
)

const (
	stripeBits = 7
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

// A stripe is a hash table of records, chained through their links. It starts
// with buckets in its own cache line, which is as far as most programs get.
type stripe struct {
	mu      sync.Mutex // guards the rest
	count   int
	buckets []*record // a power of two of them, or nil
	first   [2]*record
	_       [8]byte
}

func levelOf(size int) int {
	return (bits.Len(uint(size-1)) + levelBits - 1) / levelBits
}

// cellKey has room for the level because cells are larger than MinPiece.
func cellKey(level int, cell uintptr) uintptr { return cell<<5 | uintptr(level) }

func (x *index) lockStripe(key uintptr) *stripe {
	s := &x.stripes[address.Spread(key, stripeBits)]
	s.mu.Lock()
	if s.buckets == nil {
		s.buckets = s.first[:]
	}
	return s
}

func (s *stripe) bucket(key uintptr) **record {
	hash := address.Spread(key, stripeBits+uint(bits.TrailingZeros(uint(len(s.buckets)))))
	return &s.buckets[hash&uint(len(s.buckets)-1)]
}

func (s *stripe) link(r *record) {
	head := s.bucket(r.key)
	if r.prev, r.next = nil, *head; r.next != nil {
		r.next.prev = r
	}
	*head = r
}

func (s *stripe) grow() {
	old := s.buckets
	s.buckets = make([]*record, 4*len(old))
	for _, r := range old {
		for r != nil {
			next := r.next
			s.link(r)
			r = next
		}
	}
	clear(old)
}

func (x *index) add(r *record, data []byte) {
	level := levelOf(len(data))
	if x.levels.Load()&(1<<level) == 0 {
		x.levels.Or(1 << level)
	}
	r.index, r.start = x, address.OfBytes(data)
	r.end = r.start + uintptr(len(data))
	r.key = cellKey(level, r.start>>(level*levelBits))

	s := x.lockStripe(r.key)
	if s.count++; s.count > 4*len(s.buckets) {
		s.grow()
	}
	s.link(r)
	s.mu.Unlock()
}

func (x *index) remove(r *record) {
	s := x.lockStripe(r.key)
	if r.prev != nil {
		r.prev.next = r.next
	} else {
		*s.bucket(r.key) = r.next
	}
	if r.next != nil {
		r.next.prev = r.prev
	}
	r.index, r.prev, r.next = nil, nil, nil
	if s.count--; s.count == 0 {
		s.buckets = s.first[:]
	}
	s.mu.Unlock()
}

// find returns a block that contains data, with a reference added. A pooled one
// is the memory's owner, and ends the search. If several others contain it, as
// when memory is wrapped twice, it cannot know which of them the sender meant to
// keep alive, and returns nil.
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
		for back := range uintptr(2) {
			matches = x.match(cellKey(level, start>>(level*levelBits)-back), start, end, matches)
			if len(matches) == 1 && matches[0].pooled != nil {
				return matches[0]
			}
		}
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
	s := x.lockStripe(key)
	for r := *s.bucket(key); r != nil && len(matches) < cap(matches); r = r.next {
		if r.key == key && r.start <= start && end <= r.end {
			// A live block keeps its bytes alive, so the address is still its own.
			if b := r.block.Value(); b != nil && b.tryRef() {
				matches = append(matches, b)
			}
		}
	}
	s.mu.Unlock()
	return matches
}
