package address

import (
	"math/bits"
	"sync"
	"sync/atomic"
	"weak"
)

const (
	stripeBits = 7
	filterBits = 12
	levelBits  = 3 // each level's cells are 8 times the size of the last's
	firstLevel = 3 // whose cells have 512 bytes
)

// An Index finds the owners of the memory at an address. It holds them weakly: a strong
// reference would leak, and a bare address would mistake new memory for the old. The zero
// Index is empty, and it is safe for concurrent use.
//
// Each level cuts the address space into cells of one size. A range is filed at the first
// level whose cells are as large as it is, under the cell where it starts. So an address can
// only be in ranges filed under its own cell or the one before, and a cell holds few ranges
// that do not overlap.
type Index[T any] struct {
	levels atomic.Uint32 // a bit for each level ever used
	_      [60]byte
	// filter counts the entries by a hash of their cells, which spares most searches a lock.
	filter  [1 << filterBits]atomic.Int32
	stripes [1 << stripeBits]stripe[T]
}

// An Entry is one range of memory, which its owner keeps alive.
type Entry[T any] struct {
	Owner weak.Pointer[T]

	// These are set while the Entry is in an Index. The lock of its stripe guards the links.
	key        uintptr
	start, end uintptr
	prev, next *Entry[T]
}

// A stripe is a hash table of entries, chained through their links. It starts
// with buckets in its own cache line, which is as far as most programs get.
type stripe[T any] struct {
	mu      sync.Mutex // guards the rest
	count   int
	buckets []*Entry[T] // a power of two of them, or nil
	first   [2]*Entry[T]
	_       [8]byte
}

func levelOf(size int) int {
	return max((bits.Len(uint(size-1))+levelBits-1)/levelBits, firstLevel)
}

// cellKey has room for the level because a cell's number leaves out an address's low bits.
func cellKey(level int, cell uintptr) uintptr { return cell<<5 | uintptr(level) }

func (x *Index[T]) lockStripe(key uintptr) *stripe[T] {
	s := &x.stripes[Spread(key, stripeBits)]
	s.mu.Lock()
	if s.buckets == nil {
		s.buckets = s.first[:]
	}
	return s
}

func (s *stripe[T]) bucket(key uintptr) **Entry[T] {
	hash := Spread(key, stripeBits+uint(bits.TrailingZeros(uint(len(s.buckets)))))
	return &s.buckets[hash&uint(len(s.buckets)-1)]
}

func (s *stripe[T]) link(e *Entry[T]) {
	head := s.bucket(e.key)
	e.prev, e.next = nil, *head
	if e.next != nil {
		e.next.prev = e
	}
	*head = e
}

func (s *stripe[T]) grow() {
	old := s.buckets
	s.buckets = make([]*Entry[T], 4*len(old))
	for _, e := range old {
		for e != nil {
			next := e.next
			s.link(e)
			e = next
		}
	}
	clear(old)
}

// Add files e, which is in no Index, for a range of positive size.
func (x *Index[T]) Add(e *Entry[T], start uintptr, size int) {
	level := levelOf(size)
	if x.levels.Load()&(1<<level) == 0 {
		x.levels.Or(1 << level)
	}
	e.start, e.end = start, start+uintptr(size)
	e.key = cellKey(level, start>>(level*levelBits))
	x.filter[Spread(e.key, filterBits)].Add(1)

	s := x.lockStripe(e.key)
	s.count++
	if s.count > 4*len(s.buckets) {
		s.grow()
	}
	s.link(e)
	s.mu.Unlock()
}

// Remove undoes Add. It does nothing if e is in no Index.
func (x *Index[T]) Remove(e *Entry[T]) {
	key := e.key
	if key == 0 {
		return
	}
	s := x.lockStripe(key)
	if e.prev != nil {
		e.prev.next = e.next
	} else {
		*s.bucket(key) = e.next
	}
	if e.next != nil {
		e.next.prev = e.prev
	}
	e.key, e.prev, e.next = 0, nil, nil
	s.count--
	if s.count == 0 {
		s.buckets = s.first[:]
	}
	s.mu.Unlock()
	x.filter[Spread(key, filterBits)].Add(-1)
}

// Find calls visit for the owner of each range that contains the given one, whose size is
// positive, until visit reports false. Visit runs under a lock, so it must not use the Index.
func (x *Index[T]) Find(start uintptr, size int, visit func(owner *T) (more bool)) {
	for levels := x.levels.Load() &^ (1<<levelOf(size) - 1); levels != 0; levels &= levels - 1 {
		level := bits.TrailingZeros32(levels)
		for back := range uintptr(2) {
			key := cellKey(level, start>>(level*levelBits)-back)
			if x.filter[Spread(key, filterBits)].Load() != 0 && !x.findInCell(key, start, start+uintptr(size), visit) {
				return
			}
		}
	}
}

func (x *Index[T]) findInCell(key, start, end uintptr, visit func(*T) bool) (more bool) {
	s := x.lockStripe(key)
	defer s.mu.Unlock()
	for e := *s.bucket(key); e != nil; e = e.next {
		if e.key != key || start < e.start || e.end < end {
			continue
		}
		// A live owner keeps its memory alive, so the address is still its own.
		if owner := e.Owner.Value(); owner != nil && !visit(owner) {
			return false
		}
	}
	return true
}
