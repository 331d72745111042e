package core

import (
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/proto"

	"github.com/rebuf/rebuf/internal/address"
	"github.com/rebuf/rebuf/internal/parts"
	"github.com/rebuf/rebuf/internal/scope"
	"github.com/rebuf/rebuf/internal/table"
)

// outgoing has the messages whose senders need to know what became of them. It covers the whole
// process, since one Recycler's options may meet another's codec.
var outgoing address.Map[Sending]

// A Sending is what a message's sender and the codec tell each other.
type Sending struct {
	Reply       uintptr // the address of a unary call's reply, or 0
	SharesWraps bool    // whether the bytes of a Wrap may go by reference

	call *scope.Call // whose unary response it is, or nil
	// shared means that another sender has had the same message meanwhile, perhaps with another codec.
	shared, encoded bool
	size            int
}

// Encode returns m's pieces, which the caller frees. M is of type t, and is only read. Unless
// sharesWraps is true, the bytes of a Wrap go by reference only where m's sender has allowed it.
func (r *Recycler) Encode(m proto.Message, t *table.Type, sharesWraps bool) (mem.BufferSlice, error) {
	method := r.SenderOf(m)
	pieces, shared, err := r.coder.Encode(m, t, func(size int) bool {
		s := NoteEncoding(m, size)
		if s.call != nil {
			method = s.call.Encoding(size)
		}
		return sharesWraps || s.SharesWraps
	})
	if method != nil {
		method.Copied.Add(pieces.Len() - shared)
		method.Shared.Add(shared)
	}
	return pieces, err
}

// A sender says where to count the next encoding of a message. Only statistics depend on it, so it keeps
// no message alive, and a collision may miscount one.
type sender struct {
	message uintptr
	method  *scope.Method
}

// CountNextEncoding has the next encoding of v counted for method, which is r's or nil.
func (r *Recycler) CountNextEncoding(v any, method *scope.Method) {
	if method != nil {
		r.senders.Set(slotOf(v), sender{address.OfObject(v), method})
	}
}

// SenderOf returns the method to count an encoding of v for, or nil.
func (r *Recycler) SenderOf(v any) (method *scope.Method) {
	if r.senders != nil {
		r.senders.Update(slotOf(v), func(s *sender) (keep bool) {
			if s.message == address.OfObject(v) {
				method = s.method
			}
			return method == nil
		})
	}
	return method
}

// NoteEncoding tells v's sender, if one is watching, that a codec of rebuf's answers for v's memory.
func NoteEncoding(v any, size int) (sending Sending) {
	outgoing.Update(address.OfObject(v), func(s *Sending) bool {
		s.encoded, s.size = true, size
		sending = *s
		return true
	})
	return sending
}

// WatchSend has send pass v, or a shallow copy, to a transport. It reports whether a codec of rebuf's has
// certainly encoded what was sent, and if so to what size.
//
// The codec knows a message by its address alone. So one that is being sent elsewhere too, or is a
// response, is copied: the interceptor that sends a response on may yet write to it.
func WatchSend(v any, s Sending, send func(any) error) (size int, encoded bool, err error) {
	key := address.OfObject(v)
	if outgoing.Insert(key, s) {
		defer func() { // on a panic too, or the entry would be that of the next message at this address
			s := outgoing.Remove(key)
			size, encoded = s.size, s.encoded && !s.shared
		}()
		return 0, false, send(v)
	}
	if table.Of(v) != nil && key != 0 {
		return WatchSend(parts.ShallowCopy(v.(proto.Message)), s, send)
	}
	outgoing.Update(key, func(first *Sending) bool {
		first.shared, first.SharesWraps = true, first.SharesWraps && s.SharesWraps
		return true
	})
	return 0, false, send(v)
}

// IsWatched reports whether WatchSend has v already for the unary call whose reply is at the given address.
func IsWatched(v any, reply uintptr) (watched bool) {
	outgoing.Update(address.OfObject(v), func(s *Sending) bool {
		watched = reply != 0 && s.Reply == reply
		return true
	})
	return watched
}

// Respond returns the response to pass on in place of m, and has call told of its encoding.
func Respond(call *scope.Call, m proto.Message) proto.Message {
	switch {
	case address.OfObject(m) == 0: // a copy would not be nil, and no codec can find memory in it
		call.Respond(m, nil)
		call.Encoding(0)
	case !call.IsResponse(m): // or else an interceptor of ours further in has seen to it
		m = parts.ShallowCopy(m) // other calls may be returning the same one
		outgoing.Insert(address.OfObject(m), Sending{SharesWraps: true, call: call})
		call.Respond(m, func(m any) { outgoing.Remove(address.OfObject(m)) })
	}
	return m
}
