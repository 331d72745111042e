package scope

import (
	"context"
	"runtime"
	"sync/atomic"
	"testing"
	"time"
	"weak"

	"github.com/rebuf/rebuf/internal/address"
	"github.com/rebuf/rebuf/internal/block"
	"github.com/rebuf/rebuf/internal/bufpool"
	"github.com/rebuf/rebuf/internal/message"
	"github.com/rebuf/rebuf/internal/testutil"
)

// Package rebuf tests scopes on real connections. These tests play the adapter themselves,
// for orders of events that a real server reaches only by chance.

const size = 2 << 10

type received struct{ data []byte }

type world struct {
	*testing.T
	heap   *block.Heap
	method *Method
	// expected are the responses that have not been withdrawn.
	expected map[any]bool
}

func newWorld(t *testing.T) *world {
	return &world{t, block.NewHeap(bufpool.New(bufpool.Defaults()), nil, nil), &Method{Method: block.Method{Name: "/test/Method"}}, make(map[any]bool)}
}

func (w *world) UserHeap() *block.Heap { return w.heap }
func (w *world) Coder() *message.Coder { return message.New(w.heap, 0, false) }

type servedKey struct{}

func (w *world) served(ctx context.Context) context.Context {
	return context.WithValue(ctx, servedKey{}, w.method.Name)
}

func transport(ctx context.Context) (string, bool) {
	name, served := ctx.Value(servedKey{}).(string)
	return name, served
}

func (w *world) withdraw(m any) { delete(w.expected, m) }

// begin returns a Call that has had no Run yet.
func (w *world) begin(ctx context.Context, unary bool) (*Call, context.Context) {
	ctx = w.served(Tag(ctx, w.method.Name, true, w))
	CallOf(ctx).Begin(unary)
	return CallOf(ctx), ctx
}

func (w *world) enter(ctx context.Context) *Run {
	run := new(Run)
	if !run.Enter(ctx, w.method, w) {
		w.Fatal("the handler got no scope")
	}
	return run
}

func (w *world) serve(unary bool) *Run {
	_, ctx := w.begin(w.Context(), unary)
	return w.enter(ctx)
}

// succeed ends a unary call whose response goes out as it should.
func (w *world) succeed(run *Run) {
	run.end(Recycled)
	response := new(received)
	w.expected[response] = true
	run.Call().Respond(response, w.withdraw)
	run.Call().Encoding(size)
	run.Call().Sent(response, size)
	run.Call().End(Recycled)
}

// decode returns a message of n borrowed bytes.
func (w *world) decode(n int) (_ *received, memory block.List) {
	if n == 0 {
		return new(received), memory
	}
	handle := w.heap.Payload(n)
	m := &received{handle.Bytes()}
	memory.Add(handle, nil)
	return m, memory
}

func (w *world) receive(r *Receiver, n int) *received {
	m, memory := w.decode(n)
	r.Await(m)
	r.Received(m, memory)
	return m
}

// call returns the Receiver of a client's call.
func (w *world) call(ctx context.Context, shape Shape) *Receiver {
	r := Carried(ctx).Admit(ctx, w.method, shape, w.heap, transport)
	return &r
}

func (w *world) openStream(ctx context.Context) *Receiver { return w.call(ctx, ManyMessages) }

func (w *world) mayBorrowReply(ctx context.Context) bool {
	reply := w.call(ctx, Unary)
	defer reply.Failed(block.List{})
	return reply.Await(new(received))
}

func (w *world) tinyCalls(ctx context.Context, count int) {
	for range count {
		w.receive(w.call(ctx, Unary), 0)
	}
}

func (w *world) wantRecycled(when string, messages int) {
	w.Helper()
	if got := w.method.RecycledBytes.Load(); got != int64(messages*size) {
		w.Errorf("%s: %d bytes recycled, want %d messages of %d", when, got, messages, size)
	}
}

func (w *world) wrap() (_ block.Handle, data []byte, done *atomic.Bool) {
	data, done = make([]byte, size), new(atomic.Bool)
	return w.heap.Wrap(data, func() { done.Store(true) }), data, done
}

func (w *world) isHeld(data []byte) bool { return block.Lent(address.OfBytes(data)) }

func isFrozen(data []byte) bool {
	piece := block.Share(data, true)
	if piece != nil {
		piece.Free()
	}
	return piece != nil
}

func TestScopeFromBeforeAServedCallLendsNothingLasting(t *testing.T) {
	for _, withCall := range []bool{false, true} {
		w := newWorld(t)
		ctx, middleware := New(t.Context(), w, transport)
		if withCall {
			_, ctx = w.begin(ctx, true)
			ctx = context.WithValue(ctx, servedKey{}, nil) // an interceptor hides the transport
		} else {
			ctx = w.served(ctx)
		}
		From(ctx, transport).Alloc(size, true)
		if w.mayBorrowReply(ctx) || w.heap.Borrowed() != 0 {
			t.Errorf("with a Call: %v: the handler borrowed from the middleware", withCall)
		}
		stream := w.openStream(ctx)
		From(ctx, transport).Keep(w.receive(stream, size)).Release()
		stream.Finish()
		middleware.Close()
		w.wantRecycled("a kept message that a response may hold", 0)
	}
}

func TestScopeInACallOfAServerWithoutScopes(t *testing.T) {
	w := newWorld(t)
	_, s := New(w.served(t.Context()), w, transport)
	s.Alloc(size, true)
	if w.heap.Borrowed() != 0 {
		t.Error("the scope lent memory that Close would take from under the response")
	}
}

func TestEndedScopeCopiesAWrap(t *testing.T) {
	w := newWorld(t)
	_, s := New(t.Context(), w, transport)
	s.Close()
	handle, data, done := w.wrap()
	if held := s.Hold(handle); &held[0] == &data[0] {
		t.Error("Hold returned the wrapped bytes")
	}
	testutil.Eventually(t, "the callback runs", done.Load)
}

func TestWrapsOfACallThatDidNotEndWell(t *testing.T) {
	for name, end := range map[string]func(*Run){
		"an error":            func(run *Run) { run.end(Failed) },
		"a replaced response": func(run *Run) { run.end(Recycled) },
	} {
		w := newWorld(t)
		run := w.serve(true)
		handle, data, done := w.wrap()
		run.Scope().Hold(handle)
		end(run)
		run.Call().End(Recycled)
		if !w.isHeld(data) {
			t.Errorf("%s: the Wrap was released while the call's context was in use", name)
		}
		runtime.KeepAlive(run)
		testutil.CollectUntil(t, "the callback runs", done.Load)
	}
}

func TestWrapAloneMakesACallWaitForItsResponse(t *testing.T) {
	w := newWorld(t)
	run := w.serve(true)
	handle, data, _ := w.wrap()
	run.Scope().Hold(handle)
	w.succeed(run)
	if w.isHeld(data) || len(w.expected) > 0 {
		t.Errorf("the Wrap is held: %v; %d responses are still expected", w.isHeld(data), len(w.expected))
	}
}

func TestResponseThatComesAfterTheEndIsWithdrawn(t *testing.T) {
	w := newWorld(t)
	run := w.serve(true)
	run.Scope().Alloc(size, true)
	run.end(Recycled)
	run.Call().End(Recycled)
	response := new(received)
	w.expected[response] = true
	run.Call().Respond(response, w.withdraw)
	if len(w.expected) > 0 {
		t.Error("the codec expects the response for good")
	}
}

func TestNestedScopeClosedAfterItsHandlerIsCounted(t *testing.T) {
	w := newWorld(t)
	run := w.serve(true)
	ctx, nested := New(run.Context(), w, transport)
	w.receive(w.call(ctx, Unary), size)
	run.end(Recycled)
	nested.Close()
	if got := w.method.Count(UnscopedHandler); got != 1 {
		t.Errorf("%d calls are counted as abandoned, want 1", got)
	}
}

func TestRepeatedTagMakesOneCall(t *testing.T) {
	w := newWorld(t)
	first := Tag(t.Context(), w.method.Name, false, w)
	if CallOf(Tag(first, w.method.Name, true, w)) != CallOf(first) || From(first, transport) == nil {
		t.Error("want one Call, which may be scoped")
	}
}

func TestRequests(t *testing.T) {
	w := newWorld(t)
	call, ctx := w.begin(t.Context(), true)
	m, a := w.decode(size)
	call.Request(m, block.List{}) // from a Recycler whose codec is not the server's
	call.Request(m, a)
	other, b := w.decode(size)
	call.Request(other, b)
	w.succeed(w.enter(ctx))
	w.wantRecycled("a request, and a second message that no handler was given", 1)

	call, _ = w.begin(t.Context(), false)
	m, a = w.decode(size)
	a.LendTo(&w.method.Method)
	call.Request(m, a)
	call.End(Recycled)
	w.wantRecycled("the message of an unscoped stream", 1)
}

func TestRunThatTheSwitchRefusedAbandonsTheCall(t *testing.T) {
	w := newWorld(t)
	call, ctx := w.begin(t.Context(), true)
	m, a := w.decode(size)
	call.Request(m, a)
	run := w.enter(ctx)
	w.method.Off.Store(true)
	new(Run).Enter(ctx, w.method, w) // a hedged run, which the Call cannot follow
	w.method.Off.Store(false)
	w.succeed(run)
	w.wantRecycled("with a handler that may be running", 0)
}

func TestStreamsMessageIsNotFrozenForAResponse(t *testing.T) {
	w := newWorld(t)
	run := w.serve(true)
	last := w.receive(w.openStream(run.Context()), size)
	run.end(Recycled)
	run.Call().Encoding(size)
	if isFrozen(last.data) {
		t.Error("a message that stays valid for good would be sent by reference")
	}
}

func TestKeptStreamMessageLastsForTheResponse(t *testing.T) {
	for _, nested := range []bool{false, true} {
		w := newWorld(t)
		run := w.serve(true)
		ctx, s := run.Context(), run.Scope()
		if nested {
			ctx, s = New(ctx, w, transport)
		}
		stream := w.openStream(ctx)
		first := w.receive(stream, size)
		s.Keep(first).Release()
		last := w.receive(stream, size)
		s.Close()
		w.wantRecycled("before the response", 0)
		run.end(Recycled)
		run.Call().Encoding(size)
		if isFrozen(first.data) {
			t.Error("a kept message would be sent by reference")
		}
		w.expected[last] = true
		run.Call().Respond(last, w.withdraw)
		run.Call().Sent(last, size)
		run.Call().End(Recycled)
		w.wantRecycled("after the response, all but the last", 1)
	}
}

func TestOnlyAKeptLastMessageIsRecycled(t *testing.T) {
	w := newWorld(t)
	ctx, s := New(t.Context(), w, transport)
	stream := w.openStream(ctx)
	s.Keep(w.receive(stream, size)).Release()
	w.receive(stream, size)
	stream.Finish()
	s.Close()
	w.wantRecycled("after a kept message and an unkept one", 1)
}

func TestSecondKeepAfterAStreamHasFinished(t *testing.T) {
	w := newWorld(t)
	ctx, s := New(t.Context(), w, transport)
	stream := w.openStream(ctx)
	last := w.receive(stream, size)
	stream.Finish()
	first, second := s.Keep(last), s.Keep(last)
	first.Release()
	w.wantRecycled("under the second Loan", 0)
	second.Release()
}

func TestStreamThatGoesOnAfterAnError(t *testing.T) {
	w := newWorld(t)
	ctx, s := New(t.Context(), w, transport)
	stream := w.openStream(ctx)
	w.receive(stream, size)
	stream.Finish() // an interceptor refused one message
	s.Keep(w.receive(stream, size)).Release()
	w.wantRecycled("before the next Recv", 1)
}

func TestLateRecvRecyclesNothing(t *testing.T) {
	w := newWorld(t)
	run := w.serve(false)
	stream := run.NewReceiver(ManyMessages)
	w.receive(&stream, size)
	run.end(Recycled)
	w.receive(&stream, size)
	run.Call().End(Recycled)
	w.wantRecycled("after the handler has returned", 0)
}

func TestStreamsGoOnRecyclingAfterAnOverflow(t *testing.T) {
	w := newWorld(t)
	ctx, s := New(t.Context(), w, transport)
	s.Alloc(maxBytes, false)
	stream := w.openStream(ctx)
	m := w.receive(stream, size)
	s.Alloc(size, false)
	s.Keep(m).Release()
	w.receive(stream, size)
	w.wantRecycled("after the next message", 1)
}

func TestPruningLeavesWhatKeepMustKnow(t *testing.T) {
	w := newWorld(t)
	ctx, s := New(t.Context(), w, transport)
	small := w.receive(w.openStream(ctx), 0)
	slow, a := w.decode(size)
	reply := w.call(ctx, Unary)
	reply.Await(slow)
	w.tinyCalls(ctx, 4*recentEntries)
	reply.Received(slow, a)
	s.Keep(small).Release()
	s.Keep(slow).Release()
	s.Close()
	w.wantRecycled("after Close", 1)
}

func TestScopeDoesNotPinAReplyThatBorrowedNothing(t *testing.T) {
	w := newWorld(t)
	ctx, s := New(t.Context(), w, transport)
	ref := weak.Make(w.receive(w.call(ctx, Unary), 0))
	runtime.GC()
	if ref.Value() != nil {
		t.Error("the scope keeps the reply")
	}
	s.Close()
}

func TestLoanOutlastsACollectionAndDoesNotKeepItsCall(t *testing.T) {
	w := newWorld(t)
	run := w.serve(false)
	stream := run.NewReceiver(ManyMessages)
	loan := run.Scope().Keep(w.receive(&stream, size))
	runtime.GC()
	run.end(Recycled)
	run.Call().End(Recycled)
	call := weak.Make(run.Call())
	runtime.GC()
	if call.Value() != nil {
		t.Error("the Loan keeps its call")
	}
	loan.Release()
	w.wantRecycled("after the release", 1)
}

func TestReplyUnderADerivedDeadlineIsNotBorrowed(t *testing.T) {
	w := newWorld(t)
	_, ctx := w.begin(t.Context(), true)
	ctx, cancel := context.WithTimeout(ctx, time.Hour)
	defer cancel()
	own := w.enter(ctx).Context()
	derived, cancelDerived := context.WithCancel(own)
	defer cancelDerived()
	if !w.mayBorrowReply(own) || w.mayBorrowReply(derived) {
		t.Error("want only the handler's own context to borrow")
	}
}

// The oldest entry has the struct's latest memory, and is past the number that a Loan shares.
func TestKeepOfAReusedStructCoversEveryEntry(t *testing.T) {
	w := newWorld(t)
	ctx, s := New(t.Context(), w, transport)
	stream, reused := w.openStream(ctx), new(received)
	receive := func(r *Receiver) {
		_, memory := w.decode(size)
		r.Await(reused)
		r.Received(reused, memory)
	}
	w.receive(stream, 0)
	for range maxSharing {
		receive(w.call(ctx, Unary))
	}
	receive(stream)
	loan := s.Keep(reused)
	w.receive(stream, size)
	s.Close()
	w.wantRecycled("under the Loan", 0)
	loan.Release()
	w.wantRecycled("after the Loan", maxSharing)
}
