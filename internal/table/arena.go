package table

import (
	"reflect"
	"slices"
	"sync/atomic"
	"unsafe"
	"weak"

	"github.com/rebuf/rebuf/internal/address"
	"github.com/rebuf/rebuf/internal/idle"
)

const (
	// A slab's chunks grow by half each time, from room for so many values up to maxChunk bytes.
	firstChunkValues = 4
	maxChunk         = 32 << 10
	// maxArenaBytes is about the most that an arena holds on to. Past that it is never
	// reused, and what hostile input makes it take can be collected meanwhile.
	maxArenaBytes = 64 << 20
)

// An Arena is recycled memory for the parts of messages: structs, lists, oneof wrappers, optional
// values and small bytes fields. Strings and maps are ordinary memory. One goroutine at a time
// uses it, and it ends with Recycle or is left to the collector.
//
// Arenas share no memory that has pointers. If they did, a kept part of one message
// would keep a chain of others alive.
type Arena struct {
	slabs   []slab   // by the number of the shape
	spares  []*chunk // by the same; each starts a chain of chunks that are not in use
	inUse   []*chunk // in the order of their use
	touched []int    // the numbers of their shapes

	// capacity is all that the arena holds, and filled what is used of chunks that it has left.
	capacity, filled int
	home             *idle.List[Arena]
	usualSize        int    // what Arenas.Get was asked for
	watch            *watch // nil unless a checker is following the arena
	abandoned        atomic.Bool

	self weak.Pointer[Arena]
	// entries has each chunk's place in arenaChunks. It is an allocation of its own, for the cleanup.
	entries *[]*address.Entry[Arena]
}

type chunk struct {
	shape  *shape
	values reflect.Value // an addressable slice, for clearing
	size   uintptr
	next   *chunk // among the spares
	entry  *address.Entry[Arena]
}

// arenaChunks finds the arena that a part of a message is in.
var arenaChunks address.Index[Arena]

// ArenaAt returns the arena that the byte at addr may be recycled with, or nil.
func ArenaAt(addr uintptr) *Arena {
	for a := range arenaChunks.Find(addr, 1) {
		return a
	}
	return nil
}

// Abandon leaves a, which may be nil, to the collector.
func (a *Arena) Abandon() {
	if a != nil {
		a.abandoned.Store(true)
	}
}

// Abandoned reports whether Abandon has been called. If so, a must not be recycled.
func (a *Arena) Abandoned() bool { return a.abandoned.Load() }

func newArena(home *idle.List[Arena]) *Arena {
	a := &Arena{home: home, entries: new([]*address.Entry[Arena])}
	a.self, a.capacity = weak.Make(a), int(unsafe.Sizeof(*a))
	entries := a.entries
	address.AddCleanup(a, func() {
		for _, entry := range *entries {
			arenaChunks.Remove(entry)
		}
	})
	return a
}

// take returns n bytes for values of shape s, as decoder.take does.
func (a *Arena) take(s *shape, n uintptr) unsafe.Pointer {
	if s.number < len(a.slabs) {
		if p := a.slabs[s.number].take(s, n); p != nil {
			return p
		}
	}
	return a.takeFromNextChunk(s, n)
}

// takeFromNextChunk is take, when the slab's chunk has no room. It may move a.slabs.
func (a *Arena) takeFromNextChunk(of *shape, n uintptr) unsafe.Pointer {
	if of.layout == noPointers {
		n = wordAligned(n)
		if p := a.watch.take(n); p != nil {
			return p
		}
	}
	if more := of.number + 1 - len(a.slabs); more > 0 {
		a.slabs, a.spares = append(a.slabs, make([]slab, more)...), append(a.spares, make([]*chunk, more)...)
		a.capacity += more * int(unsafe.Sizeof(slab{})+unsafe.Sizeof(a.spares[0]))
	}
	s, next := &a.slabs[of.number], a.spares[of.number]
	if next == nil {
		next = &chunk{shape: of}
	}
	a.spares[of.number], next.next = next.next, nil
	if next.size < n {
		a.enlarge(next, max(n, min(max(firstChunkValues*of.size, s.limit+s.limit/2), maxChunk)))
	}
	if s.limit == 0 {
		a.touched = append(a.touched, of.number)
	}
	if !a.overflowed() {
		a.inUse = append(a.inUse, next)
	}
	a.filled += int(s.used)
	*s = slab{next.values.UnsafePointer(), n, next.size}
	return s.base
}

func (a *Arena) overflowed() bool { return a.capacity > maxArenaBytes }

// enlarge gives c, which is not in use, new memory of at least the given size.
func (a *Arena) enlarge(c *chunk, size uintptr) {
	c.values = reflect.New(reflect.SliceOf(c.shape.goType)).Elem()
	count := int((size + c.shape.size - 1) / c.shape.size)
	if a.watch != nil {
		a.watch.allocate(c.values, count)
	} else {
		c.values.Grow(count) // rounded up to what the allocator gives anyway
		count = c.values.Cap()
	}
	size = uintptr(count) * c.shape.size
	if c.entry == nil {
		c.entry = &address.Entry[Arena]{Owner: a.self}
		*a.entries = append(*a.entries, c.entry)
	}
	arenaChunks.Remove(c.entry)
	a.capacity, c.size = a.capacity+int(size-c.size), size
	if !a.overflowed() {
		arenaChunks.Add(c.entry, c.values.Pointer(), int(size))
	}
}

// usedChunks yields the values of each chunk that may be in use, apart from bytes.
func (a *Arena) usedChunks(yield func(values reflect.Value) bool) {
	for _, c := range a.inUse {
		used := c.size
		if s := &a.slabs[c.shape.number]; s.base == c.values.UnsafePointer() {
			used = s.used
		}
		c.values.SetLen(int(used / c.shape.size))
		if c.shape != bytesShape && !yield(c.values) {
			return
		}
	}
}

// Fits reports whether a checker that follows a would also follow n more bytes.
func (a *Arena) Fits(n int) bool { return a.watch == nil || n <= a.watch.room() }

// Used returns how many of the arena's bytes are in use. If that is none, nothing depends on it.
func (a *Arena) Used() int {
	if a.overflowed() {
		return a.capacity
	}
	used := a.filled
	for _, number := range a.touched {
		used += int(a.slabs[number].used)
	}
	if a.watch != nil {
		used += a.watch.used
	}
	return used
}

// Unused returns the rest of what the arena holds.
func (a *Arena) Unused() int { return max(a.capacity-a.Used(), 0) }

// Recycle ends the life of all that is in a, and the caller's use of it.
func (a *Arena) Recycle() {
	if a.overflowed() {
		return
	}
	if a.watch != nil {
		a.watch.expire(a)
		return
	}
	used := a.Used()
	for values := range a.usedChunks {
		values.Clear() // by type, so that a collection in progress sees the pointers go
	}
	for _, c := range slices.Backward(a.inUse) { // so that the next message takes them in the same order
		c.next, a.spares[c.shape.number], a.slabs[c.shape.number] = a.spares[c.shape.number], c, slab{}
	}
	a.inUse, a.touched, a.filled = a.inUse[:0], a.touched[:0], 0
	// An unusual message may have made it far larger than its traffic needs.
	const slack = 64 << 10
	if a.capacity <= 4*(used+a.usualSize)+slack {
		a.home.Put(a, a.capacity)
	}
}
