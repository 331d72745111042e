package address

import (
	"maps"
	"sync"
	"sync/atomic"
)

// A Map has values for some addresses. It does not know when the memory at an address is collected, so its
// users must remove each value. The zero Map is empty, and it is safe for concurrent use.
//
// Its methods call their functions under a lock, so those must not use the Map.
type Map[T any] [1 << mapBits]bucket[T]

const mapBits = 8

// A bucket holds one value in place, which is as far as most programs get.
type bucket[T any] struct {
	// stocked spares a search the lock while it is false. It is written under mu, and cleared only when a
	// search finds the bucket empty, so that values which come and go do not write it.
	stocked atomic.Bool

	mu     sync.Mutex // guards the rest
	used   bool       // whether value is key's, and not just zero
	key    uintptr
	value  T
	others map[uintptr]T
}

// lock locks key's bucket, and puts key's value in place, or else a zero one if create is true.
// Otherwise it returns nil, with no lock held.
func (m *Map[T]) lock(key uintptr, create bool) (_ *bucket[T], found bool) {
	b := &m[Spread(key, mapBits)]
	if !create && !b.stocked.Load() {
		return nil, false
	}
	b.mu.Lock()
	found = b.used && b.key == key
	if !found && (b.used || len(b.others) > 0) {
		found = b.bringIntoPlace(key, create)
	}
	if stocked := create || found || b.used || len(b.others) > 0; stocked != b.stocked.Load() {
		b.stocked.Store(stocked)
	}
	if !found && !create {
		b.mu.Unlock()
		return nil, false
	}
	b.key, b.used = key, true
	return b, found
}

func (b *bucket[T]) bringIntoPlace(key uintptr, create bool) (found bool) {
	value, found := b.others[key]
	if !found && !create {
		return false
	}
	if b.used && b.others == nil {
		b.others = make(map[uintptr]T)
	}
	if b.used {
		b.others[b.key] = b.value
	}
	delete(b.others, key)
	b.value = value
	return found
}

// unlock removes the value that is in place, unless keep is true.
func (b *bucket[T]) unlock(keep bool) {
	if !keep {
		var zero T
		b.used, b.value = false, zero
	}
	b.mu.Unlock()
}

// Edit calls change with key's value, which is zero if it had none.
func (m *Map[T]) Edit(key uintptr, change func(value *T) (keep bool)) {
	b, _ := m.lock(key, true)
	b.unlock(change(&b.value))
}

// Update is Edit, but does nothing if key has no value.
func (m *Map[T]) Update(key uintptr, change func(value *T) (keep bool)) {
	if b, found := m.lock(key, false); found {
		b.unlock(change(&b.value))
	}
}

// Set gives key a value, in place of any that it has.
func (m *Map[T]) Set(key uintptr, value T) {
	b, _ := m.lock(key, true)
	b.value = value
	b.unlock(true)
}

// Insert gives key a value, and reports false if it has one already.
func (m *Map[T]) Insert(key uintptr, value T) bool {
	b, found := m.lock(key, true)
	if !found {
		b.value = value
	}
	b.unlock(true)
	return !found
}

// Remove removes and returns key's value, which is zero if it had none.
func (m *Map[T]) Remove(key uintptr) (value T) {
	if b, found := m.lock(key, false); found {
		value = b.value
		b.unlock(false)
	}
	return value
}

// Prune removes the values for which expired reports true, and reports whether any others are left.
func (m *Map[T]) Prune(expired func(T) bool) (anyLeft bool) {
	for i := range m {
		b := &m[i]
		b.mu.Lock()
		maps.DeleteFunc(b.others, func(_ uintptr, value T) bool { return expired(value) })
		if len(b.others) == 0 {
			b.others = nil // a map never shrinks
		}
		keep := b.used && !expired(b.value)
		anyLeft = anyLeft || keep || b.others != nil
		b.unlock(keep)
	}
	return anyLeft
}
