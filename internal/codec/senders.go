package codec

import (
	"sync/atomic"

	"google.golang.org/protobuf/proto"

	"github.com/rebuf/rebuf/internal/address"
	"github.com/rebuf/rebuf/internal/block"
)

const senderBits = 10

// senders says which method each message that is about to be encoded belongs to.
// Only statistics depend on it, so it takes no lock and keeps no message alive: a
// collision, or a message that is never encoded, may miscount one message.
type senders [1 << senderBits]struct {
	message atomic.Uintptr
	method  atomic.Pointer[block.Method]
}

// Sending has the next encoding of v counted for a method.
func (e *Engine) Sending(v any, method *block.Method) {
	key := address.OfObject(v)
	slot := &e.links.senders[address.Spread(key, senderBits)]
	if slot.method.Load() != method {
		slot.method.Store(method)
	}
	slot.message.Store(key)
}

func (s *senders) take(m proto.Message) *block.Method {
	key := address.OfObject(m)
	slot := &s[address.Spread(key, senderBits)]
	if slot.message.Load() != key {
		return nil
	}
	slot.message.Store(0)
	return slot.method.Load()
}
