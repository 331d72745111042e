package core

import (
	"bytes"

	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/proto"

	"github.com/rebuf/rebuf/internal/block"
	"github.com/rebuf/rebuf/internal/message"
	"github.com/rebuf/rebuf/internal/table"
)

// TypeOf returns v's Type, or nil if v must go to the application's codec: it is foreign, or the
// kill switch has everything off.
func (r *Recycler) TypeOf(v any) *table.Type {
	if r.heap.Off() {
		return nil
	}
	return table.Of(v)
}

// Encode returns m's pieces, which the caller frees. M is of type t, and is only read. Unless
// sharesWraps is true, the bytes of a Wrap go by reference only where m's sender has allowed it.
func (r *Recycler) Encode(m proto.Message, t *table.Type, sharesWraps bool) (mem.BufferSlice, error) {
	var method *block.Method
	pieces, shared, err := r.coder.Encode(m, t, func(size int) bool {
		var isResponse bool
		method, isResponse = r.senderOf(m, size)
		return NoteEncoding(m, size) || sharesWraps || isResponse
	})
	if method != nil {
		method.Copied.Add(pieces.Len() - shared)
		if shared > 0 {
			method.Shared.Add(shared)
		}
	}
	return pieces, err
}

// EncodeTo is Encode for a transport that has buffers of its own. Nothing goes by reference.
func (r *Recycler) EncodeTo(dst *bytes.Buffer, m proto.Message, t *table.Type) error {
	start := dst.Len()
	err := r.coder.EncodeTo(dst, m, t)
	if err == nil && r.links != nil {
		if method := r.links.senders.take(m); method != nil {
			method.Copied.Add(dst.Len() - start)
		}
	}
	return err
}

// Sending has the next encoding of v counted for a scoped method.
func (r *Recycler) Sending(v any, method *block.Method) { r.links.senders.put(v, method) }

// senderOf returns the method of the scoped call that is sending m, or nil. It reports whether m
// is that call's unary response.
func (r *Recycler) senderOf(m proto.Message, size int) (_ *block.Method, isResponse bool) {
	if r.links == nil {
		return nil, false
	}
	method := r.links.senders.take(m)
	if response, found := r.links.responses.remove(m); found {
		return response.call.Encoding(size), true
	}
	return method, false
}

// Decode fills m, which is of type t, from data, to which it keeps no reference. It lends what a
// scope wants. MayBeRequest means that m may be a unary request, which no interceptor expects yet.
func (r *Recycler) Decode(data mem.BufferSlice, m proto.Message, t *table.Type, mayBeRequest bool) error {
	r.ForgetRequest(m)
	if r.dryRun != nil && r.choosesForDryRun(m, t, mayBeRequest) {
		return r.dryRun.decode(data, m, t)
	}
	lending, expected := message.LendNothing, false
	if r.links != nil {
		lending, expected = r.links.noteDecoding(m)
	}
	if r.links != nil && !expected && mayBeRequest {
		if request := r.links.requests.typeNamed(t.NameOf(m)); request != nil {
			return r.decodeRequest(data, m, t, request)
		}
	}
	loan, err := r.coder.Decode(data, m, t, lending)
	if expected {
		r.links.deliver(m, loan.Memory)
	}
	return err
}
