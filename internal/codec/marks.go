package codec

import (
	"sync/atomic"

	"github.com/rebuf/rebuf/internal/address"
)

const markBits = 10

// marks says where to count each message that is about to be encoded. Only statistics
// depend on it, so it takes no lock and keeps no message alive: a collision, or a message
// that is never encoded, may miscount one message.
type marks[T any] [1 << markBits]struct {
	message atomic.Uintptr
	counts  atomic.Pointer[T]
}

// put marks a message. It returns the counts of the mark that this displaces, or nil.
func (m *marks[T]) put(message any, counts *T) (displaced *T) {
	key := address.OfObject(message)
	slot := &m[address.Spread(key, markBits)]
	earlier := slot.counts.Load()
	if earlier != counts {
		slot.counts.Store(counts)
	}
	if slot.message.Swap(key) == 0 {
		return nil
	}
	return earlier
}

// take removes a message's mark and returns its counts, or nil.
func (m *marks[T]) take(message any) *T {
	key := address.OfObject(message)
	slot := &m[address.Spread(key, markBits)]
	if key == 0 || slot.message.Load() != key {
		return nil
	}
	taken := slot.message.CompareAndSwap(key, 0)
	if !taken { // another call is sending the same message
		return nil
	}
	return slot.counts.Load()
}
