package address

import (
	"cmp"
	"maps"
	"sync"
	"sync/atomic"
)

const mapBits = 8

// A Map has a value for each address, which is zero until it is set. It does not know when the memory at
// an address is collected, so its users must set each value to zero again. It is safe for concurrent use.
type Map[T comparable] [1 << mapBits]bucket[T]

// A bucket holds one value in place, which is as far as most programs get.
type bucket[T comparable] struct {
	stocked atomic.Bool // written under mu; spares a search of an empty bucket the lock

	mu     sync.Mutex // guards the rest
	key    uintptr    // of value; never one of others'
	value  T
	others map[uintptr]T
}

// Edit replaces key's value with what change makes of it, and returns the old one. Change runs
// under a lock, so it must not use the Map.
func (m *Map[T]) Edit(key uintptr, change func(T) T) (old T) {
	var zero T
	b := &m[Spread(key, mapBits)]
	b.mu.Lock()
	old = b.others[key]
	if b.key == key || b.value == zero && old == zero {
		old = b.value
		b.key, b.value = key, change(old)
	} else {
		b.setOther(key, change(old))
	}
	if stocked := b.value != zero || len(b.others) > 0; stocked != b.stocked.Load() {
		b.stocked.Store(stocked)
	}
	b.mu.Unlock()
	return old
}

func (b *bucket[T]) setOther(key uintptr, value T) {
	var zero T
	switch {
	case value == zero:
		delete(b.others, key)
	case b.others == nil:
		b.others = map[uintptr]T{key: value}
	default:
		b.others[key] = value
	}
}

// Update is Edit for a value that is not zero. It does nothing to one that is.
func (m *Map[T]) Update(key uintptr, change func(T) T) (old T) {
	var zero T
	if !m[Spread(key, mapBits)].stocked.Load() {
		return zero
	}
	return m.Edit(key, func(value T) T {
		if value == zero {
			return zero
		}
		return change(value)
	})
}

// Insert gives key a value, and reports false if it has one already.
func (m *Map[T]) Insert(key uintptr, value T) bool {
	var zero T
	return m.Edit(key, func(old T) T { return cmp.Or(old, value) }) == zero
}

// Get returns key's value.
func (m *Map[T]) Get(key uintptr) T { return m.Update(key, func(value T) T { return value }) }

// Remove returns key's value, and sets it to zero.
func (m *Map[T]) Remove(key uintptr) T { return m.Update(key, func(T) (zero T) { return zero }) }

// Prune removes the values for which expired reports true, and reports whether any others are left.
func (m *Map[T]) Prune(expired func(T) bool) (anyLeft bool) {
	var zero T
	for i := range m {
		b := &m[i]
		b.mu.Lock()
		if b.value != zero && expired(b.value) {
			b.value = zero
		}
		maps.DeleteFunc(b.others, func(_ uintptr, value T) bool { return expired(value) })
		if len(b.others) == 0 {
			b.others = nil // a map never shrinks
		}
		b.stocked.Store(b.value != zero || b.others != nil)
		anyLeft = anyLeft || b.stocked.Load()
		b.mu.Unlock()
	}
	return anyLeft
}
