package table

import (
	"hash/maphash"
	"reflect"
	"sync/atomic"
	"unsafe"
)

// A watch is for an arena whose message a checker is following. The arena is never reused.
//
// Checkers watch plain bytes, and that memory holds all that has no pointers. The other
// chunks cannot be protected, since the collector reads them. So each of those points to
// the watched memory, which is then reachable for as long as any part of the message is.
// And to catch a late use, expired values can be made to point there too.
type watch struct {
	memory  []byte
	rawFrom int // where in memory the raw slab starts
	rawUsed int
	poisons bool
	// sum is that of the poisoned values, or 0 until there are any.
	sum atomic.Uint64
}

const (
	// poisonTarget is room at the start of watched memory for a poisoned pointer's struct.
	poisonTarget = 4 << 10
	poisonByte   = 0xDB
)

// WatchedSize returns how much memory Watched needs for an encoding of the given size.
func WatchedSize(size int) int {
	// Numbers take up to eight times their encoding. Any beyond this go unwatched.
	return poisonTarget + size + min(8*min(size, 1<<20), size+64<<10)
}

// Watched returns an arena that uses memory, which is zeroed and of WatchedSize(size).
// If poison is set, Recycle ruins the message, so that using it touches memory.
func (s *Arenas) Watched(memory []byte, size int, poison bool) *Arena {
	a := s.newArena(classOf(size))
	inputEnd := poisonTarget + size
	a.input = memory[poisonTarget:inputEnd:inputEnd]
	a.watch = &watch{memory: memory, rawFrom: (inputEnd + 7) &^ 7, poisons: poison}
	return a
}

// takeRaw returns n bytes of the watched memory, or nil if there is no room.
func (w *watch) takeRaw(n uintptr) unsafe.Pointer {
	start := w.rawFrom + w.rawUsed
	if start+int(n) > len(w.memory) {
		return nil
	}
	w.rawUsed += int(n)
	return unsafe.Pointer(&w.memory[start])
}

func (w *watch) target() unsafe.Pointer { return unsafe.Pointer(&w.memory[0]) }

// allocate gives the slice values room for count elements, and a hidden one after those.
func (w *watch) allocate(values reflect.Value, count int) {
	values.Grow(count + 1)
	if element := values.Type().Elem(); startsWithPointer(element) {
		hidden := unsafe.Add(values.UnsafePointer(), uintptr(count)*element.Size())
		*(*unsafe.Pointer)(hidden) = w.target()
	}
}

func (w *watch) expire(a *Arena) {
	if !w.poisons {
		return
	}
	for values := range a.usedChunks {
		element := values.Type().Elem()
		for i := range values.Len() {
			w.poison(unsafe.Add(values.UnsafePointer(), uintptr(i)*element.Size()), element)
		}
	}
	w.sum.Store(a.checksum())
}

// Intact reports false if a watched arena has been written to since it was poisoned.
func (a *Arena) Intact() bool {
	sum := a.watch.sum.Load()
	return sum == 0 || sum == a.checksum()
}

var checksumSeed = maphash.MakeSeed()

func (a *Arena) checksum() uint64 {
	var sum maphash.Hash
	sum.SetSeed(checksumSeed)
	for values := range a.usedChunks {
		sum.Write(unsafe.Slice((*byte)(values.UnsafePointer()), uintptr(values.Len())*values.Type().Elem().Size()))
	}
	return sum.Sum64()
}

// poison ruins the value of type t at p.
func (w *watch) poison(p unsafe.Pointer, t reflect.Type) {
	switch t.Kind() {
	case reflect.Struct:
		for i := range t.NumField() {
			w.poison(unsafe.Add(p, t.Field(i).Offset), t.Field(i).Type)
		}
	case reflect.Array:
		for i := range t.Len() {
			w.poison(unsafe.Add(p, uintptr(i)*t.Elem().Size()), t.Elem())
		}
	case reflect.Pointer, reflect.Map:
		*(*unsafe.Pointer)(p) = w.target()
	case reflect.Slice:
		*(*sliceHeader)(p) = sliceHeader{w.target(), 1, 1}
	case reflect.String:
		*(*string)(p) = unsafe.String(&w.memory[0], 1)
	case reflect.Interface:
		if header := (*interfaceHeader)(p); header.typeWord != nil {
			header.data = w.target()
		}
	case reflect.Bool:
		*(*bool)(p) = !*(*bool)(p)
	default:
		number := unsafe.Slice((*byte)(p), t.Size())
		for i := range number {
			number[i] = poisonByte
		}
	}
}
