package grpcadapter

import (
	"math"
	"sync/atomic"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"github.com/rebuf/rebuf/internal/address"
	"github.com/rebuf/rebuf/internal/block"
	"github.com/rebuf/rebuf/internal/core"
	"github.com/rebuf/rebuf/internal/parts"
	"github.com/rebuf/rebuf/internal/scope"
	"github.com/rebuf/rebuf/internal/table"
)

// A program may release a Buffer, or let a borrowed message expire, as soon as Send has returned.
// That is safe if rebuf's codec has copied or counted the bytes, and nothing reads the message again.
// This file and retries.go see to the other cases:
//
//   - Another codec may give gRPC the program's own bytes, uncounted, to send at some later time.
//   - A client stream may send the message again, and show it to a stats handler again.
//   - gRPC's tracing keeps the message for as long as it likes.
//
// Pooled memory is then held for longer, or left to the collector. The collector cannot keep a
// Wrap's bytes, and its callback should not wait, so gRPC is given a copy of those instead.

// A sender sends the messages of one stream or client call. Several goroutines may use a server's at
// once, since an outer interceptor may make that safe with a lock of its own.
type sender struct {
	recycler *core.Recycler
	scope    *scope.Scope  // what the call's context carries; may be nil
	method   *scope.Method // nil unless the call is scoped
	// otherCodec means that the call names a codec of its own, and expectsOurs that its final
	// options give it one of rebuf's. A server cannot know either.
	otherCodec, expectsOurs bool
	// covered means that the stream or the call is already a sender's, as when it has rebuf's options twice.
	covered bool
	reply   uintptr  // the address of a unary call's reply, or 0
	retries *retries // nil on a server
	// anchor, unless it is nil, is a server's object that gRPC keeps while it has any of the call's bytes
	// queued. A Wrap that another codec gets by surprise ends when that is collected.
	anchor *byte

	// ourType is that of the last message which a codec of rebuf's encoded, or 0. It is ignored once
	// mixed is set, because one message of a type has gone to rebuf's codec and the next has not.
	ourType atomic.Uintptr
	mixed   atomic.Bool
}

// send passes v, or a copy, to next.
func (s *sender) send(v any, next func(any) error) error {
	if _, encodedAlready := v.(*grpc.PreparedMsg); encodedAlready {
		return next(v)
	}
	if s.scope != nil && (s.otherCodec || table.Of(v) == nil) {
		// The search below cannot follow every way that a foreign value may have to its bytes.
		s.scope.Abandon(scope.OtherCodec)
	}
	counted := func(sent any) error {
		s.recycler.CountNextEncoding(sent, s.method)
		return next(sent)
	}
	if s.covered || !block.AnyLent() {
		return counted(v)
	}

	likelyOurs := s.ourType.Load() == address.OfType(v) && !s.mixed.Load()
	unsure := !likelyOurs && !s.expectsOurs
	sent, sharesWraps := s.prepareWraps(v, s.expectsOurs || likelyOurs && s.anchor != nil)
	// An encoding of the same message for somebody else, such as a response, must not pass for this one.
	if unsure && table.Of(sent) != nil && parts.MayBeLent(sent.(proto.Message)) {
		sent = parts.ShallowCopy(sent.(proto.Message))
	}
	sent = s.retries.beforeSend(sent)
	// A codec may take the bytes out of a frame of its own, so those must be found beforehand.
	var early block.Holds
	_, isMessage := v.(interface{ ProtoMessage() }) // which gogo's types are too
	holdsEarly := unsure && !isMessage
	if holdsEarly {
		hold(&early, sent, true)
	}
	size, encoded, err := core.WatchSend(sent, core.Sending{Reply: s.reply, SharesWraps: sharesWraps}, counted)
	if encoded && !s.expectsOurs {
		encoded = s.checkEncoding(sent, size, likelyOurs)
	}
	// A codec may hand some messages on to rebuf's and pass others through, so each is judged alone.
	switch {
	case encoded && likelyOurs:
	case encoded:
		early.Release()
		s.ourType.Store(address.OfType(v))
	case holdsEarly:
		early.Abandon()
	case err == nil || !likelyOurs:
		s.noteUncounted(sent, likelyOurs)
	}
	s.retries.afterSend(v, sent, size, err)
	return err
}

// checkEncoding allows for another codec that is wrapped around rebuf's. It reports false if that
// has held back some of the message's bytes, which rebuf's has then neither copied nor counted.
func (s *sender) checkEncoding(sent any, size int, likelyOurs bool) bool {
	if s.retries != nil && table.Of(sent) != nil { // it may also shrink what rebuf's has encoded
		s.retries.compressed = true
	}
	maxParts := math.MaxInt
	if likelyOurs { // an earlier message has passed in full, and this is the path of most sends
		maxParts = 16
	}
	return !parts.Exceed(sent, size, maxParts)
}

// noteUncounted keeps the bytes of a message that another codec has had from being reused.
func (s *sender) noteUncounted(sent any, likelyOurs bool) {
	s.ourType.Store(0)
	s.mixed.CompareAndSwap(false, likelyOurs)
	holds := new(block.Holds)
	hold(holds, sent, true)
	if holds.Abandon() && s.anchor != nil {
		address.AddCleanup(s.anchor, holds.Release)
	}
}

// prepareWraps returns what to send for v, and whether the codec may refer to the Wraps in that.
// Ours means that the codec is most likely one of rebuf's.
func (s *sender) prepareWraps(v any, ours bool) (_ any, sharesWraps bool) {
	if !block.AnyWrapped() || ours && !s.retries.mayKeep(0) && !grpc.EnableTracing {
		return v, true
	}
	wrapped := 0
	coverage := parts.Each(v, false, func(addr uintptr, size int) {
		if block.Wrapped(addr) {
			wrapped += size
		}
	})
	// A count that is not exact may be too high, and so cannot show that the retry buffer will be full.
	kept := s.retries.mayKeep(wrapped) || coverage != parts.Exact && s.retries.mayRead() && s.retries.mayKeep(0)
	// A retry of a stream shows the message itself again, so a copy by the codec is not enough.
	if wrapped > 0 && (!ours || grpc.EnableTracing || kept && s.retries.shape == scope.ManyMessages) {
		return parts.Detach(v, block.Wrapped), false
	}
	return v, !kept
}

// hold adds the blocks that v refers to. Arenas count no references, so it abandons those. A codec
// can pass on nothing but bytes.
func hold(holds *block.Holds, v any, onlyBytes bool) {
	coverage := parts.Each(v, onlyBytes, func(addr uintptr, _ int) {
		holds.Add(addr)
		table.ArenaAt(addr).Abandon()
	})
	holds.Unknown = holds.Unknown || coverage == parts.Partial
}
