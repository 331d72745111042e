package core

import (
	"sync/atomic"

	"github.com/rebuf/rebuf/internal/address"
	"github.com/rebuf/rebuf/internal/block"
)

const markBits = 10

// marks says where to count each message that is about to be encoded. Only statistics
// depend on it, so it takes no lock and keeps no message alive: a collision, or a message
// that is never encoded, may miscount one message.
type marks [1 << markBits]struct {
	message atomic.Uintptr
	counts  atomic.Pointer[block.Method]
}

// put marks a message.
func (m *marks) put(message any, counts *block.Method) {
	key := address.OfObject(message)
	slot := &m[address.Spread(key, markBits)]
	if slot.counts.Load() != counts {
		slot.counts.Store(counts)
	}
	slot.message.Store(key)
}

// take removes a message's mark and returns its counts, or nil.
func (m *marks) take(message any) *block.Method {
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
