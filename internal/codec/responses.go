package codec

import (
	"google.golang.org/protobuf/proto"

	"github.com/rebuf/rebuf/internal/block"
)

// A Responder is a unary call that waits for its response to be encoded.
type Responder interface {
	// Encoding is called before the response, of the given size, is encoded. It returns
	// the method to count it for.
	Encoding(size int) *block.Method
}

type response struct {
	message any // keeps its address from being reused
	call    Responder
}

// ShallowCopy returns a new message that shares v's fields, and keeps v reachable.
// V must be native.
func (e *Engine) ShallowCopy(v any) any { return e.coder.ShallowCopy(v.(proto.Message)) }

// ExpectResponse has call told of the next encoding of v, which no other call may
// be using. WithdrawResponse must follow.
func (e *Engine) ExpectResponse(v any, call Responder) {
	e.links.responses.insert(v, response{v, call})
}

// WithdrawResponse ends an ExpectResponse, if no encoding has.
func (e *Engine) WithdrawResponse(v any) { e.links.responses.remove(v) }

// Detach returns what a stream or a client call should send for v. That is v, unless
// it is a response that an interceptor is also sending elsewhere. That encoding
// must not pass for the response's own, since the interceptor may yet write to it.
func (e *Engine) Detach(v any) any {
	if e.links == nil {
		return v
	}
	waiting, mu := e.links.responses.lock(v)
	if waiting == nil {
		return v
	}
	mu.Unlock()
	if !e.Native(v) { // another type's value at the same address
		return v
	}
	return e.ShallowCopy(v)
}
