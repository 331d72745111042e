package table

import (
	"reflect"
	"sync"
	"unsafe"
)

// This file has what the three ways of allocating a message's parts share, and the simplest of
// them: exact objects, each of which is an allocation of its own.

// A shape is a Go type whose values get memory of their own: a message, a oneof's wrapper, an
// optional value, or the elements of a list.
type shape struct {
	number int // of its slab
	goType reflect.Type
	size   uintptr
	layout layout
}

// A layout says where a type has pointers, which is all that the allocator needs to know of it.
// Those before otherLayout can be allocated without reflection, which is quicker.
type layout uint8

const (
	noPointers layout = iota
	onePointer
	likeString
	likeSlice
	otherLayout
)

// All that has no pointers shares two shapes. Every other type has one of its own, so that even
// a slice which was kept too long points at values of its own type.
var (
	numbersShape = &shape{number: 0, goType: reflect.TypeFor[uint64](), size: 8}
	// bytesShape is for memory that is overwritten in full, and so need not be cleared.
	bytesShape = &shape{number: bytesNumber, goType: reflect.TypeFor[uint64](), size: 8}
)

const bytesNumber = 1

var shapes = struct {
	mu     sync.Mutex
	byType map[reflect.Type]*shape
}{byType: make(map[reflect.Type]*shape)}

func shapeOf(t reflect.Type) *shape {
	layout := layoutOf(t)
	if layout == noPointers {
		return numbersShape
	}
	shapes.mu.Lock()
	defer shapes.mu.Unlock()
	if shapes.byType[t] == nil {
		number := bytesShape.number + 1 + len(shapes.byType)
		shapes.byType[t] = &shape{number: number, goType: t, size: t.Size(), layout: layout}
	}
	return shapes.byType[t]
}

func layoutOf(t reflect.Type) layout {
	switch t.Kind() {
	case reflect.Pointer:
		return onePointer
	case reflect.String:
		return likeString
	case reflect.Slice:
		return likeSlice
	case reflect.Struct:
		if t.NumField() == 1 { // as a oneof's wrapper has
			return layoutOf(t.Field(0).Type)
		}
		for i := range t.NumField() {
			if layoutOf(t.Field(i).Type) != noPointers {
				return otherLayout
			}
		}
	case reflect.Array:
		if t.Len() > 0 && layoutOf(t.Elem()) != noPointers {
			return otherLayout
		}
	case reflect.Chan, reflect.Func, reflect.Interface, reflect.Map, reflect.UnsafePointer:
		return otherLayout
	}
	return noPointers
}

// allocate returns n zero bytes of ordinary memory. If s is a message's, that is one of them.
func (s *shape) allocate(n uintptr) unsafe.Pointer {
	switch s.layout {
	case noPointers:
		return allocateLike[byte](n)
	case onePointer:
		return allocateLike[unsafe.Pointer](n)
	case likeString:
		return allocateLike[string](n)
	case likeSlice:
		return allocateLike[[]byte](n)
	}
	return reflect.New(s.goType).UnsafePointer()
}

func allocateLike[T any](n uintptr) unsafe.Pointer {
	var zero T
	if n == unsafe.Sizeof(zero) {
		return unsafe.Pointer(new(T))
	}
	return unsafe.Pointer(unsafe.SliceData(make([]T, n/unsafe.Sizeof(zero))))
}

// A slab hands out the values of one shape from a chunk, which is a real Go array of them, so
// that the collector sees their pointers.
type slab struct {
	base        unsafe.Pointer
	used, limit uintptr // in bytes
}

// wordAligned rounds up the size of what has no pointers, so that any number can follow it.
func wordAligned(n uintptr) uintptr { return (n + 7) &^ 7 }

// take returns n bytes for values of shape s, which are zeroed unless that is bytesShape. N is positive.
func (d *decoder) take(s *shape, n uintptr) unsafe.Pointer {
	if s.number < len(d.slabs) {
		if p := d.slabs[s.number].take(s, n); p != nil {
			return p
		}
	}
	switch {
	case d.Arena != nil:
		p := d.Arena.takeFromNextChunk(s, n)
		d.slabs = d.Arena.slabs
		return p
	case d.Bulk:
		return d.takeInBulk(s, n)
	}
	d.ordinary += int(n)
	return s.allocate(max(n, d.MinAllocation))
}

// takeOne is take for one value, if its slab has room, and otherwise returns nil. It is short
// enough for the compiler to put in line.
func (d *decoder) takeOne(s *shape) unsafe.Pointer {
	if uint(s.number) >= uint(len(d.slabs)) {
		return nil
	}
	c := &d.slabs[s.number]
	if c.limit-c.used < s.size {
		return nil
	}
	c.used += s.size
	return unsafe.Add(c.base, c.used-s.size)
}

// takeFewBytes is takeOne for a bytes field of an arena that is neither empty nor a payload.
func (d *decoder) takeFewBytes(n uintptr) *byte {
	if n-1 >= d.fewBytes || len(d.slabs) <= bytesNumber {
		return nil
	}
	c := &d.slabs[bytesNumber]
	if c.limit-c.used < n {
		return nil
	}
	c.used += n
	return (*byte)(unsafe.Add(c.base, c.used-n))
}

// take returns nil if the chunk has no room.
func (c *slab) take(s *shape, n uintptr) unsafe.Pointer {
	if s.layout == noPointers {
		n = wordAligned(n)
	}
	if c.limit-c.used < n {
		return nil
	}
	c.used += n
	return unsafe.Add(c.base, c.used-n)
}

// noteOrdinary counts an allocation of the collector's that the message will point to.
func (d *decoder) noteOrdinary(p unsafe.Pointer, n int) {
	d.ordinary += n
	if d.Bulk && !d.onSpine {
		d.noteShared(p, n)
	}
}
