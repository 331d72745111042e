package codec

import (
	"sync"

	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/rebuf/rebuf/internal/address"
	"github.com/rebuf/rebuf/internal/block"
)

const receiverBits = 6

// loans connects the codec with scopes. All that the two have in common is the
// address of a message. A loan that nobody collects is left to the collector.
type loans struct {
	// receivers holds the messages that a scope is waiting to receive.
	receivers [1 << receiverBits]receivers
	// requests holds the payloads of unary requests, which a server decodes
	// before any interceptor has run.
	requests handoff[block.List]
	senders  handoff[sender]
}

type receivers struct {
	mu    sync.Mutex
	loans map[uintptr]block.List
	_     [48]byte // fills the cache line
}

func (l *loans) lockReceivers(key uintptr) *receivers {
	r := &l.receivers[address.Spread(key, receiverBits)]
	r.mu.Lock()
	return r
}

// Expect has v's payloads decoded into recycled memory until Collect, which the
// caller must call. It reports false, and does nothing, if v can hold none.
func (e *Engine) Expect(v any) bool {
	if p := e.plans.of(v); p.foreign || len(p.fields) == 0 {
		return false
	}
	key := address.OfObject(v)
	r := e.loans.lockReceivers(key)
	if r.loans == nil {
		r.loans = make(map[uintptr]block.List)
	}
	r.loans[key] = block.List{}
	r.mu.Unlock()
	return true
}

// Collect returns the memory lent to v since Expect. The caller owns it.
func (e *Engine) Collect(v any) block.List {
	key := address.OfObject(v)
	r := e.loans.lockReceivers(key)
	loan := r.loans[key]
	delete(r.loans, key)
	r.mu.Unlock()
	return loan
}

func (l *loans) expects(key uintptr) bool {
	r := l.lockReceivers(key)
	_, ok := r.loans[key]
	r.mu.Unlock()
	return ok
}

// deliver moves loan to its receiver, unless that has stopped waiting.
func (l *loans) deliver(key uintptr, loan *block.List) {
	r := l.lockReceivers(key)
	if held, ok := r.loans[key]; ok {
		loan.MoveTo(&held)
		r.loans[key] = held
	}
	r.mu.Unlock()
}

// LendRequests has a server decode messages of the given type into recycled
// memory, whichever method they are for, in case CollectRequest wants it.
func (e *Engine) LendRequests(name protoreflect.FullName) { e.plans.markUnaryRequest(name) }

// CollectRequest returns the memory lent to a unary request. The caller owns it.
// If the method is scoped, later requests of that type are lent memory too.
func (e *Engine) CollectRequest(v any, scoped bool) block.List {
	switch p := e.plans.of(v); {
	case p.foreign || len(p.fields) == 0:
	case p.unaryRequest.Load():
		return e.loans.requests.take(v.(proto.Message), nil)
	case scoped:
		e.LendRequests(p.desc.FullName())
	}
	return block.List{}
}

func (c *Codec) decodeLending(data mem.BufferSlice, m proto.Message, p *plan) error {
	request := c.role != Client && p.unaryRequest.Load()
	if request {
		// A message that is reused must not bring along an earlier loan.
		earlier := c.loans.requests.take(m, nil)
		earlier.Abandon()
	}
	if data.Len() <= c.threshold {
		return c.decode(data, m, p, nil)
	}
	key := address.OfObject(m)
	expected := c.loans.expects(key)
	if !expected && !request {
		return c.decode(data, m, p, nil)
	}
	var loan block.List
	err := c.decode(data, m, p, &loan)
	switch {
	case loan.Empty():
	case expected:
		c.loans.deliver(key, &loan)
		loan.Abandon()
	default:
		c.loans.requests.put(m, loan)
	}
	return err
}

// A Response is a unary call that waits for its response to be encoded.
type Response interface {
	// NeedsServerCodec reports whether encodings by other Codecs do not count.
	NeedsServerCodec() bool
	// Encoding is called at most once, before the message is read. The listener,
	// which may be nil, is tied to one of the pieces.
	Encoding() block.Listener
}

// A sender is the call that is about to send a message.
type sender struct {
	method   *block.Method
	response Response // or nil
}

// Sending has the next encoding of m counted for a method. If response is not
// nil, it is told of that encoding, and no other call may use the same message.
func (e *Engine) Sending(m proto.Message, method *block.Method, response Response) {
	e.loans.senders.put(m, sender{method, response})
}

func (c *Codec) encodeScoped(m proto.Message, p *plan) (mem.BufferSlice, error) {
	s := c.loans.senders.take(m, func(s sender) bool {
		return s.response == nil || c.role == Server || c.role != Client && !s.response.NeedsServerCodec()
	})
	var listener block.Listener
	if s.response != nil {
		listener = s.response.Encoding()
	}
	pieces, shared, err := c.encode(m, p, listener)
	if s.method != nil {
		s.method.Copied.Add(pieces.Len() - shared)
		if shared > 0 {
			s.method.Shared.Add(shared)
		}
	}
	return pieces, err
}
