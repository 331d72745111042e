package core

import (
	"sync"
	"weak"

	"github.com/rebuf/rebuf/internal/address"
)

// A handoff passes a value along with a message, which is a pointer, from the codec
// to a stats handler or an interceptor. The other end may never come for it, so a
// handoff holds nothing strongly, and loses a value to a collection or a hash collision.
// That is rare, as the two ends are microseconds apart, and must only cost speed.
type handoff[T any] struct {
	tickets sync.Pool
	slots   address.Map[weak.Pointer[ticket[T]]]
}

// A ticket is recycled with its weak pointer, which is slow to make.
type ticket[T any] struct {
	self weak.Pointer[ticket[T]]
	// message keeps its address from being reused while the ticket can be taken.
	message any
	value   T
}

// slotOf has few results, so that the values that nobody takes cannot pile up.
func slotOf(m any) uintptr { return uintptr(address.Spread(address.OfObject(m), 10)) }

func (h *handoff[T]) put(m any, value T) {
	t, ok := h.tickets.Get().(*ticket[T])
	if !ok {
		t = new(ticket[T])
		t.self = weak.Make(t)
	}
	t.message, t.value = m, value
	h.slots.Set(slotOf(m), t.self)
}

// take removes and returns m's value. M may be of any type.
func (h *handoff[T]) take(m any) (value T) {
	h.slots.Update(slotOf(m), func(ref *weak.Pointer[ticket[T]]) (keep bool) {
		t := ref.Value()
		if t == nil || t.message != m {
			return t != nil
		}
		value, *t = t.value, ticket[T]{self: t.self}
		h.tickets.Put(t)
		return false
	})
	return value
}
