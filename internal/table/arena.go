package table

import (
	"reflect"
	"unsafe"
)

const (
	// A slab's chunks double in size, from room for so many values up to maxChunk bytes.
	firstChunkValues = 4
	maxChunk         = 64 << 10
	// maxArenaBytes is about the most that an arena holds on to. Past that it is never
	// reused, and what hostile input makes it take can be collected meanwhile.
	maxArenaBytes = 64 << 20
)

// An Arena has the memory of one decoded message: its structs, lists, oneof wrappers,
// optional values and small bytes fields. Strings and maps are ordinary memory. One
// goroutine at a time uses it, and it ends with Recycle or is left to the collector.
//
// Arenas share no memory that has pointers. If they did, a kept part of one message
// would keep a chain of others alive.
type Arena struct {
	slabs   []slab
	touched []int32 // the slabs that have been used
	input   []byte  // what bytes fields point into

	// capacity is all that the arena holds, and used what the message takes of that.
	capacity, used int
	home           *Arenas
	sizeClass      int
	watch          *watch // nil unless a checker is following the message

	decoder
}

// A slab hands out zeroed values of one type, from chunks that are real Go arrays of it.
type slab struct {
	base        unsafe.Pointer // of the current chunk
	used, limit uintptr        // bytes of the current chunk
	*chunkList                 // nil until the slab is first used
}

type chunkList struct {
	valueType reflect.Type
	chunks    []chunk
	inUse     int // the last of those is the current one
}

type chunk struct {
	values reflect.Value // an addressable slice, for clearing
	size   uintptr
	used   uintptr // set once it is no longer the current one
}

// take returns n zero bytes of a slab. N is positive, and a multiple of its values' size.
func (a *Arena) take(number int32, n uintptr) unsafe.Pointer {
	s := &a.slabs[number]
	if s.limit-s.used < n {
		return a.takeFromNextChunk(number, n)
	}
	s.used += n
	return unsafe.Add(s.base, s.used-n)
}

// takeValues is take for a size that the raw slab may need rounded up.
func (a *Arena) takeValues(number int32, n uintptr) unsafe.Pointer {
	const rawAlignment = 8
	if number == rawSlab {
		n = (n + rawAlignment - 1) &^ (rawAlignment - 1)
	}
	return a.take(number, n)
}

func (a *Arena) takeFromNextChunk(number int32, n uintptr) unsafe.Pointer {
	s := &a.slabs[number]
	if s.chunkList == nil {
		s.chunkList = &chunkList{valueType: a.home.slabTypes[number]}
	}
	if a.watch != nil && number == rawSlab {
		if p := a.watch.takeRaw(n); p != nil {
			return p
		}
	}
	if a.overflowed() {
		unlisted := a.newChunk(s.valueType, max(n, maxChunk))
		s.base, s.used, s.limit = unlisted.values.UnsafePointer(), n, unlisted.size
		return s.base
	}
	if s.inUse == len(s.chunks) || s.chunks[s.inUse].size < n {
		a.addChunk(s, n)
	}
	if s.inUse == 0 {
		a.touched = append(a.touched, number)
	} else {
		s.chunks[s.inUse-1].used = s.used
	}
	next := &s.chunks[s.inUse]
	s.inUse++
	s.base, s.used, s.limit = next.values.UnsafePointer(), n, next.size
	return s.base
}

func (a *Arena) overflowed() bool { return a.capacity > maxArenaBytes }

// addChunk makes the slab's next chunk one of at least n bytes.
func (a *Arena) addChunk(s *slab, n uintptr) {
	usual := firstChunkValues * s.valueType.Size()
	if s.inUse > 0 {
		usual = 2 * s.limit
	}
	fresh := a.newChunk(s.valueType, max(n, min(usual, maxChunk)))
	a.capacity += int(fresh.size)
	if s.inUse == len(s.chunks) {
		s.chunks = append(s.chunks, fresh)
		return
	}
	a.capacity -= int(s.chunks[s.inUse].size)
	s.chunks[s.inUse] = fresh
}

func (a *Arena) newChunk(valueType reflect.Type, size uintptr) chunk {
	values := reflect.New(reflect.SliceOf(valueType)).Elem()
	count := int((size + valueType.Size() - 1) / valueType.Size())
	if a.watch != nil {
		a.watch.allocate(values, count)
	} else {
		values.Grow(count) // rounded up to what the allocator gives anyway
		count = values.Cap()
	}
	return chunk{values: values, size: uintptr(count) * valueType.Size()}
}

// usedChunks yields each chunk's values that the message takes.
func (a *Arena) usedChunks(yield func(values reflect.Value) bool) {
	for _, number := range a.touched {
		s := &a.slabs[number]
		s.chunks[s.inUse-1].used = s.used
		for i := range s.inUse {
			c := &s.chunks[i]
			c.values.SetLen(int(c.used / s.valueType.Size()))
			if !yield(c.values) {
				return
			}
		}
	}
}

// measure sets a.used, once the message is decoded.
func (a *Arena) measure() {
	if a.overflowed() {
		a.used = a.capacity
		return
	}
	a.used = 0
	if a.inputIsShared {
		a.used = len(a.input)
	}
	for _, number := range a.touched {
		s := &a.slabs[number]
		a.used += int(s.used)
		for i := range s.inUse - 1 {
			a.used += int(s.chunks[i].used)
		}
	}
	if a.watch != nil {
		a.used += a.watch.rawUsed
	}
}

// Used returns how many of the arena's bytes the decoded message takes. If that is none,
// the message does not depend on the arena.
func (a *Arena) Used() int { return a.used }

// Input returns an empty slice with room for n bytes, for the encoding that is to be
// decoded. N is at most the size that the arena was asked for.
func (a *Arena) Input(n int) []byte {
	if cap(a.input) < n {
		room := n
		if a.input != nil { // it is being reused, so it may as well fit its whole class
			room = largestOfClass(a.sizeClass)
		}
		a.capacity += room - cap(a.input)
		a.input = make([]byte, room)
	}
	a.input = a.input[:n]
	return a.input[:0:n]
}

// Recycle ends the life of the message, and of the caller's use of a.
func (a *Arena) Recycle() {
	if a.overflowed() {
		return
	}
	if a.watch != nil {
		a.watch.expire(a)
		return
	}
	for values := range a.usedChunks {
		values.Clear() // by type, so that a collection in progress sees the pointers go
	}
	for _, number := range a.touched {
		s := &a.slabs[number]
		s.used, s.limit, s.inUse = 0, 0, 0
	}
	a.touched = a.touched[:0]
	a.home.put(a)
}
