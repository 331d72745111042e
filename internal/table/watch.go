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
	used    int // of memory, after the PoisonTarget
	poisons bool
	// sum is that of the poisoned values, or 0 until there are any.
	sum atomic.Uint64
}

const (
	// PoisonTarget is room at the start of watched memory for a poisoned pointer's struct.
	PoisonTarget = 4 << 10
	poisonByte   = 0xDB
)

// RoomFor returns how much watched memory a message may take, given the size of its encoding. Numbers
// take up to eight times their encoding, and any beyond this go unwatched.
func RoomFor(size int) int { return size + min(8*min(size, 1<<20), size+64<<10) }

// Watched returns an arena that uses memory, which is zeroed, and has PoisonTarget bytes beside its room.
// If poison is set, Recycle ruins what is in it, so that using that touches memory.
func Watched(memory []byte, poison bool) *Arena {
	a := newArena(nil)
	a.watch = &watch{memory: memory, poisons: poison}
	return a
}

// take returns n bytes of the watched memory, or nil if there is no room. W may be nil.
func (w *watch) take(n uintptr) unsafe.Pointer {
	if w == nil || n > uintptr(w.room()) {
		return nil
	}
	w.used += int(n)
	return unsafe.Pointer(&w.memory[PoisonTarget+w.used-int(n)])
}

func (w *watch) room() int { return len(w.memory) - PoisonTarget - w.used }

func (w *watch) target() unsafe.Pointer { return unsafe.Pointer(&w.memory[0]) }

// allocate gives the slice values room for count elements, and a hidden one after those, which
// points to the watched memory.
func (w *watch) allocate(values reflect.Value, count int) {
	values.Grow(count + 1)
	element := values.Type().Elem()
	w.poison(unsafe.Add(values.UnsafePointer(), uintptr(count)*element.Size()), element)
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
	case reflect.Pointer, reflect.Map, reflect.Chan, reflect.Func, reflect.UnsafePointer:
		*(*unsafe.Pointer)(p) = w.target()
	case reflect.Slice:
		*(*sliceHeader)(p) = sliceHeader{w.target(), 1, 1}
	case reflect.String:
		*(*string)(p) = unsafe.String(&w.memory[0], 1)
	case reflect.Interface:
		(*interfaceHeader)(p).data = w.target() // one that has no type is still nil
	case reflect.Bool:
		*(*bool)(p) = !*(*bool)(p)
	default:
		number := unsafe.Slice((*byte)(p), t.Size())
		for i := range number {
			number[i] = poisonByte
		}
	}
}
