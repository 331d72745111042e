package table

import (
	"math/bits"
	"reflect"
	"sync/atomic"
	"unsafe"

	"github.com/rebuf/rebuf/internal/idle"
)

// Arenas is the source of the arenas for one type of message. It is safe for concurrent use.
type Arenas struct {
	table     *Table
	slabTypes []reflect.Type
	budget    idle.Budget
	// idle has a list for each class of input sizes, made at first need. So a small
	// message does not hold the arena of a large one.
	idle [bits.UintSize]atomic.Pointer[idle.List[Arena]]
}

// NewArenas returns nil if t cannot be decoded. Idle arenas count against budget.
func (t *Table) NewArenas(budget idle.Budget) *Arenas {
	slabTypes := t.prepare()
	if slabTypes == nil {
		return nil
	}
	return &Arenas{table: t, slabTypes: slabTypes, budget: budget}
}

// smallestClass is the class of all inputs up to 1<<smallestClass bytes.
const smallestClass = 8

func classOf(size int) int { return max(bits.Len(uint(max(size, 1)-1)), smallestClass) }

func largestOfClass(class int) int { return 1 << min(class, bits.UintSize-2) }

// Get returns an arena for an encoding of the given size.
func (s *Arenas) Get(size int) *Arena {
	class := classOf(size)
	if list := s.idle[class].Load(); list != nil {
		if a := list.Take(); a != nil {
			return a
		}
	}
	return s.newArena(class)
}

func (s *Arenas) newArena(class int) *Arena {
	a := &Arena{slabs: make([]slab, len(s.slabTypes)), home: s, sizeClass: class}
	a.capacity = int(unsafe.Sizeof(*a)) + len(a.slabs)*int(unsafe.Sizeof(slab{})) + stringChunk
	return a
}

// put takes back an arena that has been cleared.
func (s *Arenas) put(a *Arena) {
	// An unusual message may have made it far larger than its traffic needs.
	const slack = 64 << 10
	if a.capacity > 4*(a.used+largestOfClass(a.sizeClass))+slack {
		return
	}
	list := s.idle[a.sizeClass].Load()
	if list == nil {
		s.idle[a.sizeClass].CompareAndSwap(nil, idle.NewList[Arena](s.budget))
		list = s.idle[a.sizeClass].Load()
	}
	list.Put(a, a.capacity)
}
