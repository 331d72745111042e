package core

import (
	"sync"
	"sync/atomic"

	"github.com/rebuf/rebuf/internal/address"
)

const tableBits = 8

// A linkTable maps messages, which are pointers, to values. It goes by address, so a
// new message takes over the entry of a dead one at the same address. Unlike a handoff,
// it never loses an entry, so its users must remove each one.
type linkTable[T any] [1 << tableBits]bucket[T]

// A bucket holds one entry in place, which is as far as most programs get.
type bucket[T any] struct {
	count atomic.Int32 // written under mu; spares a search the lock

	mu     sync.Mutex // guards the rest
	key    uintptr    // 0 if value is unused
	value  T
	others map[uintptr]*T
}

func (t *linkTable[T]) bucket(message any) (_ *bucket[T], key uintptr) {
	key = address.OfObject(message)
	return &t[address.Spread(key, tableBits)], key
}

// find returns key's value, or nil. The caller holds the lock.
func (b *bucket[T]) find(key uintptr) *T {
	if key != 0 && b.key == key {
		return &b.value
	}
	return b.others[key]
}

// insert adds an entry, and reports false if the message is nil or has one already.
func (t *linkTable[T]) insert(message any, value T) bool {
	b, key := t.bucket(message)
	b.mu.Lock()
	defer b.mu.Unlock()
	switch {
	case key == 0 || b.find(key) != nil:
		return false
	case b.key == 0:
		b.key, b.value = key, value
	default:
		if b.others == nil {
			b.others = make(map[uintptr]*T)
		}
		stored := value
		b.others[key] = &stored
	}
	b.count.Add(1)
	return true
}

// update calls change, under a lock, if message has a value. It reports whether it has.
func (t *linkTable[T]) update(message any, change func(*T)) (found bool) {
	b, key := t.bucket(message)
	if b.count.Load() == 0 {
		return false
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	value := b.find(key)
	if value != nil {
		change(value)
	}
	return value != nil
}

func (t *linkTable[T]) has(message any) bool { return t.update(message, func(*T) {}) }

// remove removes and returns a message's value.
func (t *linkTable[T]) remove(message any) (value T, found bool) {
	found = t.update(message, func(stored *T) {
		value, *stored = *stored, value
		b, key := t.bucket(message)
		if b.key == key {
			b.key = 0
		} else {
			delete(b.others, key)
		}
		b.count.Add(-1)
	})
	return value, found
}
