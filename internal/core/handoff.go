package core

import (
	"sync"
	"sync/atomic"
	"weak"

	"github.com/rebuf/rebuf/internal/address"
)

const handoffBits = 10

// A handoff passes a value along with a message, which is a pointer, from the codec
// to a stats handler or an interceptor. The other end may never come for it, so a
// handoff holds nothing strongly, and loses a value to a collection or a hash collision.
// That is rare, as the two ends are microseconds apart, and must only cost speed.
type handoff[T any] struct {
	tickets sync.Pool
	slots   [1 << handoffBits]struct {
		mu      sync.Mutex
		message atomic.Uintptr // written under mu
		ticket  weak.Pointer[ticket[T]]
	}
}

// A ticket is recycled with its weak pointer, which is slow to make.
type ticket[T any] struct {
	self weak.Pointer[ticket[T]]
	// message keeps its address from being reused while the ticket can be taken.
	message any
	value   T
}

func (h *handoff[T]) put(m any, value T) {
	t, ok := h.tickets.Get().(*ticket[T])
	if !ok {
		t = new(ticket[T])
		t.self = weak.Make(t)
	}
	t.message, t.value = m, value
	key := address.OfObject(m)
	slot := &h.slots[address.Spread(key, handoffBits)]
	slot.mu.Lock()
	slot.message.Store(key)
	slot.ticket = t.self
	slot.mu.Unlock()
}

// take removes and returns m's value. M may be of any type.
func (h *handoff[T]) take(m any) (value T) {
	key := address.OfObject(m)
	slot := &h.slots[address.Spread(key, handoffBits)]
	if slot.message.Load() != key {
		return value
	}
	slot.mu.Lock()
	defer slot.mu.Unlock()
	t := slot.ticket.Value()
	if t == nil || t.message != m {
		return value
	}
	value = t.value
	slot.message.Store(0)
	slot.ticket = weak.Pointer[ticket[T]]{}
	*t = ticket[T]{self: t.self}
	h.tickets.Put(t)
	return value
}
