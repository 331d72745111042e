package scope

import (
	"context"
	"math"
	"slices"
	"sync/atomic"

	"github.com/rebuf/rebuf/internal/address"
	"github.com/rebuf/rebuf/internal/block"
	"github.com/rebuf/rebuf/internal/parts"
)

// A Call is a served RPC, from before its first interceptor until the transport has
// finished with its messages. Its adapter calls, in this order:
//
//	Tag and Begin
//	Request, if the call is unary
//	Enter, for each Run
//	Encoding and Sent, if the call is unary
//	End
//
// A transport whose handlers receive their own requests, and that copies each message as it
// is sent, has Run.AwaitRequest in place of Request, and Copied in place of Encoding and Sent.
type Call struct {
	carrier // of the scope for code outside any Run
	held    holdings

	// These are constant from Begin on.
	name        string
	mayBeScoped bool
	begun       bool
	unary       bool

	// The lock of held guards the rest.

	// methods are those that have counted the call: one for each Recycler.
	methods       []*Method
	inlineMethods [1]*Method
	// lender is the Scope of the first Run, or nil.
	lender  *Scope
	request *entry        // of a unary request that arrived before the first Run, or nil
	waiting *atomic.Int32 // what AwaitRequest added to, or nil
	running int           // how many Runs have not returned
	// failed means that a Run ended badly, or that its response cannot be followed.
	// Something may then use the call's memory for any length of time.
	failed bool

	received       any // the last message that a unary call was given, until End
	requestAddress uintptr
	keptRequest    *keptRequest // nil unless the request has had a Loan
	// expired is nil until End has let go of what the request borrowed, and then has some of that memory.
	expired       []span
	inlineExpired [2]span

	response response
}

// A response is what a unary call's memory waits for.
type response struct {
	message       any // nil until Respond
	encoded, sent bool
	size          int // of its encoding
	// codecs expect the message, until End withdraws it.
	codecs       []Codec
	inlineCodecs [1]Codec
}

// A Codec is told when a response that it expected will not be encoded any more.
type Codec interface{ WithdrawResponse(message any) }

// Tag returns the context for a served RPC, which carries its Call. It makes no second
// Call if it is repeated before Begin, as when a server has several sets of options.
// The handler can get a scope only if one of those says that it may be scoped.
func Tag(ctx context.Context, name string, mayBeScoped bool, owner Owner) context.Context {
	parent, heap := Carried(ctx), owner.UserHeap()
	if parent != nil && parent.call != nil && !parent.call.begun {
		parent.call.mayBeScoped = parent.call.mayBeScoped || mayBeScoped
		return ctx
	}
	if parent == nil && heap.Off() {
		return ctx // the kill switch should cost as little as it can
	}
	c := &Call{name: name, mayBeScoped: mayBeScoped}
	c.methods, c.response.codecs = c.inlineMethods[:0], c.response.inlineCodecs[:0]
	c.carry(ctx, Scope{kind: outside, owner: owner, heap: heap, held: &c.held, parent: parent, call: c})
	return &c.carrier
}

// CallOf returns the Call that ctx belongs to, or nil.
func CallOf(ctx context.Context) *Call {
	if s := Carried(ctx); s != nil {
		return s.call
	}
	return nil
}

// Begin notes that the RPC has a handler. Unary means that the handler returns its response,
// and does not send it. From here on, End must follow.
func (c *Call) Begin(unary bool) { c.begun, c.unary = true, unary }

// Name returns the full name of the method, as the client gave it.
func (c *Call) Name() string { return c.name }

// Unary reports whether the call is unary.
func (c *Call) Unary() bool { return c.unary }

// AwaitRequest adds one to count, until the request has been decoded or the call has ended.
func (c *Call) AwaitRequest(count *atomic.Int32) {
	c.held.mu.Lock()
	defer c.held.mu.Unlock()
	// Of several Recyclers, the last has its codec on the server.
	c.stopWaiting()
	c.waiting = count
	count.Add(1)
}

// stopWaiting undoes AwaitRequest. The caller holds the lock.
func (c *Call) stopWaiting() {
	if c.waiting != nil {
		c.waiting.Add(-1)
		c.waiting = nil
	}
}

// Request takes over what the codec lent to a message before any Run expected it. It
// recycles that only if the message is the request of a unary Run that succeeds. Each
// Recycler on the server reports the message, with what its own codec lent.
func (c *Call) Request(message any, memory block.List) {
	if !c.unary {
		memory.Abandon()
		return
	}
	c.held.mu.Lock()
	defer c.held.mu.Unlock()
	c.stopWaiting()
	c.received = message
	if c.mayBeScoped && c.request == nil && c.lender == nil {
		c.request, c.requestAddress = c.held.newEntry(), address.OfObject(message)
	} else if c.request == nil || c.lender != nil || c.request.address != address.OfObject(message) {
		// The method is not scoped, or a hand-written handler has decoded late or twice.
		memory.Abandon()
		return
	}
	c.held.fill(c.request, message, &memory, true)
}

// Received returns the last message that Request was given for a unary call, or nil.
func (c *Call) Received() any {
	c.held.mu.Lock()
	defer c.held.mu.Unlock()
	return c.received
}

// admit counts the call for m, once, and reports whether it may borrow. The caller
// holds the lock.
func (c *Call) admit(m *Method, heap *block.Heap) bool {
	if !slices.Contains(c.methods, m) {
		c.methods = append(c.methods, m)
		if !m.Admit(heap) {
			return false
		}
		c.held.join(m)
	}
	return !m.IsOff(heap)
}

// handlerSucceeded reports whether every Run has returned, and none has failed. The
// handler of a failed call may run on, behind an interceptor that gave up on it.
func (c *Call) handlerSucceeded() bool {
	c.held.mu.Lock()
	defer c.held.mu.Unlock()
	return c.running == 0 && !c.failed
}

// fail abandons the call. The caller holds the lock.
func (c *Call) fail(reason Outcome) {
	c.failed = true
	c.held.abandon(reason)
}

// Respond has the call's memory wait until message has been encoded and sent. Unless
// codec is nil, it expects the message, which is a pointer that no other call uses.
func (c *Call) Respond(message any, codec Codec) {
	c.held.mu.Lock()
	defer c.held.mu.Unlock()
	r := &c.response
	if c.held.ended || r.message != nil && !r.is(message) {
		// The handler is late, or has run twice, or an interceptor has replaced its
		// response. Whoever has the other one is not bound to this call.
		if codec != nil {
			codec.WithdrawResponse(message)
		}
		c.fail(OtherCodec)
		return
	}
	r.message = message
	if codec != nil {
		r.codecs = append(r.codecs, codec)
	}
}

// IsResponse reports whether Respond was given message.
func (c *Call) IsResponse(message any) bool {
	c.held.mu.Lock()
	defer c.held.mu.Unlock()
	return c.response.is(message)
}

// is goes by address, since another codec's message need not be comparable.
func (r *response) is(message any) bool {
	return r.message != nil &&
		address.OfObject(r.message) == address.OfObject(message) && address.OfType(r.message) == address.OfType(message)
}

// Encoding notes that rebuf's codec is about to encode a response of the given size. The
// handler and the interceptors have finished writing, so the call's memory can be sent by
// reference. It returns the method to count the response for.
func (c *Call) Encoding(size int) *block.Method {
	c.held.mu.Lock()
	defer c.held.mu.Unlock()
	c.response.encoded, c.response.size = true, size
	if c.running > 0 { // a hedged Run may be writing still
		return c.lender.borrower()
	}
	for e := c.held.newest; e != nil; e = e.next {
		// A stream's message, and a kept one, may be written to after the call.
		if held := e.contents(); held != nil && !e.ofStream && !held.kept {
			// A small response must not pin a large block while it waits for a slow reader.
			held.memory.Freeze(min(size, math.MaxInt/4) * 4)
		}
	}
	return c.lender.borrower()
}

// Sent notes that the transport has sent a message of the given size on this call.
func (c *Call) Sent(message any, size int) {
	if !c.unary {
		return
	}
	c.held.mu.Lock()
	defer c.held.mu.Unlock()
	// A codec around rebuf's may have added a checksum, which is harmless, or the call's own bytes.
	r := &c.response
	r.sent = r.is(message) && (size == r.size || !parts.Exceed(message, r.size, math.MaxInt))
}

// Copied notes that the transport has sent a copy of message on this call.
func (c *Call) Copied(message any) {
	c.held.mu.Lock()
	defer c.held.mu.Unlock()
	if c.response.is(message) {
		c.response.encoded, c.response.sent = true, true
	}
}

// EndBeforeStatus is End for a transport that has yet to send the call's status. An error's
// details may hold borrowed bytes, even if the response has gone.
func (c *Call) EndBeforeStatus(verdict Outcome) {
	if verdict != Recycled {
		c.held.mu.Lock()
		c.response.sent = false
		c.held.mu.Unlock()
	}
	c.End(verdict)
}

// End ends the call, once the transport and every interceptor that it waits for have
// finished. The verdict is how the transport saw it: Recycled, Failed or Canceled.
// Further calls do nothing.
func (c *Call) End(verdict Outcome) {
	c.held.mu.Lock()
	defer c.held.mu.Unlock()
	if c.held.ended {
		return
	}
	c.stopWaiting()
	if outcome := c.judge(verdict); outcome != Recycled {
		c.fail(outcome)
	}
	c.expireRequest()
	for _, codec := range c.response.codecs {
		codec.WithdrawResponse(c.response.message)
	}
	c.response.message, c.request, c.received = nil, nil, nil
	if c.failed {
		c.held.wraps = nil // so that their cleanup releases them, once the call is gone
	}
	ending := c.lender
	if ending == nil {
		ending = &c.scope
	}
	ending.recycle()
}

// judge returns Recycled if nothing can use the call's memory any more.
func (c *Call) judge(verdict Outcome) Outcome {
	r := &c.response
	switch {
	case c.running > 0: // an interceptor has answered without waiting for the handler
		return Canceled
	case r.encoded && r.sent:
		return Recycled
	case verdict != Recycled:
		return verdict
	case c.lender != nil && c.lender.heap.Off():
		return Disabled // so the application's own codec has had the messages
	case c.unary && (c.held.holdsMemory() || c.held.wraps != nil):
		// Another codec may have sent the bytes without copying them, or an
		// interceptor has replaced the response and may keep the first.
		return OtherCodec
	}
	return Recycled
}
