package scope

import (
	"cmp"
	"context"
	"math"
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
//	Respond, Encoding and Sent, if the call is unary
//	End
//
// A transport whose handlers receive their own requests, and that copies each message as it
// is sent, has Run.NewReceiver in place of Request, and Copied in place of Encoding and Sent.
type Call struct {
	carrier // of the scope for code outside any Run
	held    holdings

	// These are constant from Begin on.
	Name               string // of the method, in full, as the client gave it
	Unary              bool   // whether the handler returns its response, and does not send it
	mayBeScoped, begun bool

	// The lock of held guards the rest.
	counted      []*Method // those that have counted the call: one for each Recycler
	firstCounted [1]*Method
	lender       *Scope // that of the first Run, or nil
	running      int    // how many Runs have not returned
	// failed means that a Run ended badly, or that its response cannot be followed.
	// Something may then use the call's memory for any length of time.
	failed bool

	waiting  *atomic.Int32 // what AwaitRequest added to, or nil
	received any           // the last message that a unary call was given, until End
	request  *entry        // of a unary request that arrived before the first Run, or nil
	// These describe that request after End too. Expired has some of its memory, if End let go of any.
	requestIdentity address.Identity
	requestWasKept  bool
	expired         [2]span

	response response
}

// A response is what a unary call's memory waits for.
type response struct {
	message       any // nil until Respond
	encoded, sent bool
	size          int               // of its encoding
	withdraw      func(message any) // may be nil
}

// is goes by address, since another codec's message need not be comparable.
func (r *response) is(message any) bool {
	return r.message != nil && address.Identify(r.message) == address.Identify(message)
}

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
	c := &Call{Name: name, mayBeScoped: mayBeScoped}
	c.counted = c.firstCounted[:0]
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

// Begin notes that the RPC has a handler. From here on, End must follow.
func (c *Call) Begin(unary bool) { c.begun, c.Unary = true, unary }

// AwaitRequest adds one to count, until the request has been decoded or the call has ended.
func (c *Call) AwaitRequest(count *atomic.Int32) {
	c.held.mu.Lock()
	defer c.held.mu.Unlock()
	c.stopWaiting() // of several Recyclers, the last has its codec on the server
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
// Recycler on the server reports the message, with what its own codec lent. C may be nil.
func (c *Call) Request(message any, memory block.List) {
	defer memory.Abandon() // unless the request's entry has taken it
	if c == nil || !c.Unary {
		return
	}
	c.held.mu.Lock()
	defer c.held.mu.Unlock()
	c.stopWaiting()
	c.received = message
	if c.mayBeScoped && c.request == nil && c.lender == nil {
		c.request, c.requestIdentity = c.held.newEntry(), address.Identify(message)
	}
	// A hand-written handler may decode late, or twice.
	if c.request != nil && c.lender == nil && c.requestIdentity == address.Identify(message) {
		c.held.fill(c.request, message, &memory, true)
	}
}

// Received returns the last message that Request was given for a unary call, or nil.
func (c *Call) Received() any {
	c.held.mu.Lock()
	defer c.held.mu.Unlock()
	return c.received
}

// fail abandons the call. The caller holds the lock.
func (c *Call) fail(reason Outcome) {
	c.failed = true
	c.held.abandon(reason)
}

// Respond has the call's memory wait until message has been encoded and sent. Unless withdraw is nil,
// it is called with the message once that will not be encoded any more.
func (c *Call) Respond(message any, withdraw func(message any)) {
	c.held.mu.Lock()
	defer c.held.mu.Unlock()
	if r := &c.response; !c.held.ended && (r.message == nil || r.is(message)) {
		r.message, r.withdraw = message, withdraw
		return
	}
	// The handler is late, or has run twice, or an interceptor has replaced its
	// response. Whoever has the other one is not bound to this call.
	if withdraw != nil {
		withdraw(message)
	}
	c.fail(OtherCodec)
}

// IsResponse reports whether Respond was given message.
func (c *Call) IsResponse(message any) bool {
	c.held.mu.Lock()
	defer c.held.mu.Unlock()
	return c.response.is(message)
}

// Encoding notes that rebuf's codec is about to encode a response of the given size. The
// handler and the interceptors have finished writing, so the call's memory can be sent by
// reference. It returns the method to count the response for.
func (c *Call) Encoding(size int) *Method {
	c.held.mu.Lock()
	defer c.held.mu.Unlock()
	c.response.encoded, c.response.size = true, size
	for _, e := range c.held.entries {
		// A hedged Run may be writing still. So may the program, to a stream's message or a kept one.
		if l := e.lot(); l != nil && c.running == 0 && !e.ofStream && !l.kept {
			// A small response must not pin a large block while it waits for a slow reader.
			l.memory.Freeze(min(size, math.MaxInt/4) * 4)
		}
	}
	return c.lender.method
}

// Sent notes that the transport has sent a message of the given size on this call.
func (c *Call) Sent(message any, size int) {
	if !c.Unary {
		return
	}
	c.held.mu.Lock()
	defer c.held.mu.Unlock()
	// A codec around rebuf's may have added a checksum, which is harmless, or the call's own bytes.
	r := &c.response
	r.sent = r.encoded && r.is(message) && (size == r.size || !parts.Exceed(message, r.size, math.MaxInt))
}

// Copied notes that the transport has sent a copy of the response.
func (c *Call) Copied() {
	c.held.mu.Lock()
	defer c.held.mu.Unlock()
	c.response.encoded, c.response.sent = true, true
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
	if c.response.withdraw != nil {
		c.response.withdraw(c.response.message)
	}
	if c.failed || c.Unary && c.held.requested { // an interceptor that hedges may have left a handler running
		c.releaseWhenCollected(&c.held.wraps)
	}
	c.response.message, c.request, c.received = nil, nil, nil
	c.held.end(cmp.Or(c.lender, &c.scope).heap, true)
}

// releaseWhenCollected takes over Wraps that the call's goroutines may be using still. Nothing says when
// those have finished, but they have its context.
func (c *Call) releaseWhenCollected(wraps *block.List) {
	if !wraps.Empty() {
		var late block.List
		wraps.MoveTo(&late)
		address.AddCleanup(c, func() { late.Release(false) })
	}
}

// judge returns Recycled if nothing can use the call's memory any more.
func (c *Call) judge(verdict Outcome) Outcome {
	switch {
	case c.running > 0: // an interceptor has answered without waiting for the handler
		return Canceled
	case c.response.encoded && c.response.sent:
		return Recycled
	case verdict != Recycled:
		return verdict
	case c.lender != nil && c.lender.heap.Off():
		return Disabled // so the application's own codec has had the messages
	case c.Unary && c.held.holdsMemory():
		// Another codec may have sent the bytes without copying them, or an
		// interceptor has replaced the response and may keep the first.
		return OtherCodec
	}
	return Recycled
}
