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
	budget idle.Budget
	// idle has a list for each type and class of input sizes, by their hash, made at first need. So
	// a small message does not hold the arena of a large one. Any arena can serve any message, so a
	// collision only costs memory.
	idle [1 << placeBits]atomic.Pointer[idle.List[Arena]]
}

// NewArenas returns a source whose idle arenas count against budget.
func NewArenas(budget idle.Budget) *Arenas { return &Arenas{budget: budget} }

// Get returns an arena for an encoding of the given size and type, which may be nil.
func (s *Arenas) Get(t *Type, size int) *Arena {
	sizeClass := max(bits.Len(uint(max(size, 1)-1)), smallestClass)
	class := int(address.Spread(address.OfObject(t)+uintptr(sizeClass), placeBits))
	if list := s.idle[class].Load(); list != nil {
		if a := list.Take(); a != nil {
			a.usualSize = size
			return a
		}
	}
	a := newArena(s, class)
	a.usualSize = size
	return a
}

// put takes back an arena that has been cleared, of which so many bytes were used.
func (s *Arenas) put(a *Arena, used int) {
	// An unusual message may have made it far larger than its traffic needs.
	const slack = 64 << 10
	if a.capacity > 4*(used+a.usualSize)+slack {
		return
	}
	if s.idle[a.class].Load() == nil {
		s.idle[a.class].CompareAndSwap(nil, idle.NewList[Arena](s.budget))
	}
	s.idle[a.class].Load().Put(a, a.capacity)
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
