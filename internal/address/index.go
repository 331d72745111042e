package address

import (
	"iter"
	"math/bits"
	"sync/atomic"
	"weak"
)

const (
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
	cells  Map[*Entry[T]] // the first of each cell's entries
}

// An Entry is one range of memory, which its owner keeps alive.
type Entry[T any] struct {
	Owner weak.Pointer[T]

	// These are set while the Entry is in an Index. The lock of its cell guards the links.
	cell       uintptr
	start, end uintptr
	prev, next *Entry[T]
}

func levelOf(size int) int {
	return max((bits.Len(uint(size-1))+levelBits-1)/levelBits, firstLevel)
}

// cellKey has room for the level because a cell's number leaves out an address's low bits.
func cellKey(level int, number uintptr) uintptr { return number<<5 | uintptr(level) }

// Add files e, which is in no Index, for a range of positive size.
func (x *Index[T]) Add(e *Entry[T], start uintptr, size int) {
	level := levelOf(size)
	if x.levels.Load()&(1<<level) == 0 {
		x.levels.Or(1 << level)
	}
	e.start, e.end = start, start+uintptr(size)
	e.cell = cellKey(level, start>>(level*levelBits))
	x.cells.Edit(e.cell, func(first **Entry[T]) bool {
		e.next, *first = *first, e
		if e.next != nil {
			e.next.prev = e
		}
		return true
	})
}

// Remove undoes Add. It does nothing if e is in no Index.
func (x *Index[T]) Remove(e *Entry[T]) {
	if e.cell == 0 {
		return
	}
	x.cells.Update(e.cell, func(first **Entry[T]) bool {
		if e.next != nil {
			e.next.prev = e.prev
		}
		if e.prev != nil {
			e.prev.next = e.next
		} else {
			*first = e.next
		}
		return *first != nil
	})
	e.cell, e.prev, e.next = 0, nil, nil
}

// Find yields the owner of each range that contains the given one, whose size is positive. The
// loop runs under a lock, so it must not use the Index.
func (x *Index[T]) Find(start uintptr, size int) iter.Seq[*T] {
	return func(yield func(*T) bool) { x.find(start, size, yield) }
}

func (x *Index[T]) find(start uintptr, size int, yield func(*T) bool) {
	more := true
	search := func(first **Entry[T]) bool {
		for e := *first; e != nil && more; e = e.next {
			if e.start <= start && start+uintptr(size) <= e.end {
				owner := e.Owner.Value() // a live owner keeps its memory alive, so the address is still its own
				more = owner == nil || yield(owner)
			}
		}
		return true
	}
	for levels := x.levels.Load() &^ (1<<levelOf(size) - 1); levels != 0; levels &= levels - 1 {
		level := bits.TrailingZeros32(levels)
		number := start >> (level * levelBits)
		x.cells.Update(cellKey(level, number), search)
		x.cells.Update(cellKey(level, number-1), search)
	}
}
