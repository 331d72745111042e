package core

import (
	"google.golang.org/protobuf/proto"

	"github.com/rebuf/rebuf/internal/parts"
	"github.com/rebuf/rebuf/internal/scope"
	"github.com/rebuf/rebuf/internal/table"
)

// A response is a unary call's, which waits for it to be encoded.
type response struct {
	message proto.Message // keeps its address from being reused
	call    *scope.Call
}

// Respond returns the response to pass on in place of m, and has call told of its encoding.
func (r *Recycler) Respond(call *scope.Call, m proto.Message) proto.Message {
	// The codec knows a response by its address alone, and other calls may be
	// returning the same one. An interceptor of ours further in may have seen to that.
	if !call.IsResponse(m) {
		m = parts.ShallowCopy(m)
	}
	r.links.responses.insert(m, response{m, call})
	call.Respond(m, r)
	return m
}

// WithdrawResponse implements scope.Codec.
func (r *Recycler) WithdrawResponse(v any) { r.links.responses.remove(v) }

// ApartFromResponse returns what a stream or a client call should send for v. That is v, unless
// it is a response that an interceptor is also sending elsewhere. That encoding must not pass for
// the response's own, since the interceptor may yet write to it.
func (r *Recycler) ApartFromResponse(v any) any {
	// A foreign value may have the address of a response, as a struct that starts with it does.
	if r.links == nil || !r.links.responses.has(v) || table.Of(v) == nil {
		return v
	}
	return parts.ShallowCopy(v.(proto.Message))
}
