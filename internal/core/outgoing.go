package core

import (
	"google.golang.org/protobuf/proto"

	"github.com/rebuf/rebuf/internal/address"
	"github.com/rebuf/rebuf/internal/parts"
	"github.com/rebuf/rebuf/internal/scope"
	"github.com/rebuf/rebuf/internal/table"
)

// outgoing has the messages that are being sent, for those senders that need to know what became
// of them. It covers the whole process, since one Recycler's options may meet another's codec.
var outgoing linkTable[sending]

type sending struct {
	reply       uintptr // the address of a unary call's reply, or 0
	sharesWraps bool
	// shared means that another sender has had the same message meanwhile, perhaps with another codec.
	shared  bool
	encoded bool
	size    int
}

// WatchSend has send pass v, or a shallow copy, to a transport. If sharesWraps, the bytes of a Wrap may
// go by reference. Reply is as for IsWatched, or 0. It reports whether a codec of rebuf's has certainly
// encoded what was sent, and if so to what size.
func WatchSend(v any, reply uintptr, sharesWraps bool, send func(any) error) (size int, encoded bool, err error) {
	if !outgoing.insert(v, sending{reply: reply, sharesWraps: sharesWraps}) {
		if table.Of(v) != nil && address.OfObject(v) != 0 { // it is being sent on several streams at once
			return WatchSend(parts.ShallowCopy(v.(proto.Message)), reply, sharesWraps, send)
		}
		outgoing.update(v, func(s *sending) { s.shared, s.sharesWraps = true, s.sharesWraps && sharesWraps })
		return 0, false, send(v)
	}
	defer func() { // on a panic too, or the entry would be that of the next message at this address
		s, _ := outgoing.remove(v)
		size, encoded = s.size, s.encoded && !s.shared
	}()
	return 0, false, send(v)
}

// IsWatched reports whether WatchSend has v already for the unary call whose reply is at the given address.
func IsWatched(v any, reply uintptr) (watched bool) {
	outgoing.update(v, func(s *sending) { watched = reply != 0 && s.reply == reply })
	return watched
}

// NoteEncoding tells v's sender, if one is watching, that a codec of rebuf's answers for v's memory.
// It reports whether the bytes of a Wrap may go by reference.
func NoteEncoding(v any, size int) (sharesWraps bool) {
	outgoing.update(v, func(s *sending) {
		s.encoded, s.size = true, size
		sharesWraps = s.sharesWraps
	})
	return sharesWraps
}

// A response is a unary call's, which waits for it to be encoded.
type response struct {
	message proto.Message // keeps its address from being reused
	call    *scope.Call
}

// Respond returns the response to pass on in place of m, and has call told of its encoding.
func (r *Recycler) Respond(call *scope.Call, m proto.Message) proto.Message {
	if address.OfObject(m) == 0 { // a copy would not be nil, and no codec can find memory in it
		call.Respond(m, nil)
		call.Encoding(0)
		return m
	}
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
