package table

import (
	"math/bits"
	"sync/atomic"

	"github.com/rebuf/rebuf/internal/address"
	"github.com/rebuf/rebuf/internal/idle"
)

const (
	// smallestClass is the class of all inputs up to 1<<smallestClass bytes.
	smallestClass = 8
	placeBits     = 9
)

// Arenas is the source of one Recycler's arenas. It is safe for concurrent use.
type Arenas struct {
	budget *idle.Budget
	// idle has a list for each type and class of input sizes, by their hash, made at first need. So
	// a small message does not hold the arena of a large one. Any arena can serve any message, so a
	// collision only costs memory.
	idle [1 << placeBits]atomic.Pointer[idle.List[Arena]]
}

// NewArenas returns a source whose idle arenas count against budget.
func NewArenas(budget *idle.Budget) *Arenas { return &Arenas{budget: budget} }

// Get returns an arena for an encoding of the given size and type. Only t's address matters.
func (s *Arenas) Get(t *Type, size int) *Arena {
	sizeClass := max(bits.Len(uint(max(size, 1)-1)), smallestClass)
	class := address.Spread(address.OfObject(t)+uintptr(sizeClass), placeBits)
	if s.idle[class].Load() == nil {
		s.idle[class].CompareAndSwap(nil, idle.NewList[Arena](s.budget))
	}
	home := s.idle[class].Load()
	a := home.Take()
	if a == nil {
		a = newArena(home)
	}
	a.usualSize = size
	return a
}

// IdleBytes returns the memory of the arenas that wait for reuse.
func (s *Arenas) IdleBytes() (bytes int64) {
	for i := range s.idle {
		if list := s.idle[i].Load(); list != nil {
			bytes += list.Bytes()
		}
	}
	return bytes
}
