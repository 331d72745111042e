package codec

import (
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/rebuf/rebuf/internal/address"
	"github.com/rebuf/rebuf/internal/block"
)

// loans connects the codec with scopes. All that the two have in common is the
// address of a message. A loan that nobody collects is left to the collector.
type loans struct {
	receivers receivers
	senders   senders
	// requests holds the payloads of unary requests, which a server decodes
	// before any interceptor has run.
	requests  handoff[block.List]
	responses handoff[Response]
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
	expected := c.loans.receivers.expects(key)
	if !expected && !request {
		return c.decode(data, m, p, nil)
	}
	var loan block.List
	err := c.decode(data, m, p, &loan)
	switch {
	case loan.Empty():
	case expected:
		c.loans.receivers.deliver(key, &loan)
		loan.Abandon()
	default:
		c.loans.requests.put(m, loan)
	}
	return err
}
