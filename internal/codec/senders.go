package codec

import (
	"sync/atomic"

	"google.golang.org/grpc/mem"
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

func (s *senders) put(key uintptr, method *block.Method) {
	slot := &s[address.Spread(key, senderBits)]
	if slot.method.Load() != method {
		slot.method.Store(method)
	}
	slot.message.Store(key)
}

func (s *senders) take(key uintptr) *block.Method {
	if slot := &s[address.Spread(key, senderBits)]; slot.message.Load() == key && slot.message.CompareAndSwap(key, 0) {
		return slot.method.Load()
	}
	return nil
}

// Sending has the next encoding of v counted for a method.
func (e *Engine) Sending(v any, method *block.Method) {
	e.loans.senders.put(address.OfObject(v), method)
}

// A Response is a unary call that waits for its response to be encoded.
type Response interface {
	// NeedsServerCodec reports whether encodings by other Codecs do not count.
	NeedsServerCodec() bool
	// Encoding is called at most once, before the message is read. It returns the
	// method to count it for, and a listener, or nil, to tie to one of the pieces.
	Encoding() (*block.Method, block.Listener)
}

// Responding has response told of the next encoding of m, which no other call may use.
func (e *Engine) Responding(m proto.Message, response Response) {
	e.loans.responses.put(m, response)
}

func (c *Codec) encodeScoped(m proto.Message, p *plan) (mem.BufferSlice, error) {
	method := c.loans.senders.take(address.OfObject(m))
	var listener block.Listener
	if c.role != Client {
		if response := c.loans.responses.take(m, c.serves); response != nil {
			method, listener = response.Encoding()
		}
	}
	pieces, shared, err := c.encode(m, p, listener)
	if method != nil {
		method.Copied.Add(pieces.Len() - shared)
		if shared > 0 {
			method.Shared.Add(shared)
		}
	}
	return pieces, err
}

func (c *Codec) serves(r Response) bool { return c.role == Server || !r.NeedsServerCodec() }
