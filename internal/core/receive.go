package core

import (
	"context"

	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/proto"

	"github.com/rebuf/rebuf/internal/address"
	"github.com/rebuf/rebuf/internal/block"
	"github.com/rebuf/rebuf/internal/message"
	"github.com/rebuf/rebuf/internal/scope"
	"github.com/rebuf/rebuf/internal/table"
)

// A receiver is an interceptor that waits for a message.
type receiver struct {
	lending message.Lending
	// Scoped means that it came from Expect, and unscoped that it came from ExpectUnscoped.
	scoped, unscoped bool
	decoded          bool
	memory           block.List
}

// Admit counts a client's call of the named method, made with ctx, which carries s or nil. It
// returns the zero Receiver unless the call may borrow.
func (r *Recycler) Admit(ctx context.Context, s *scope.Scope, name string, shape scope.Shape) scope.Receiver {
	if m := r.Methods[name]; m != nil {
		return s.Admit(ctx, m, shape, r.UserHeap(), Served)
	}
	return scope.Receiver{}
}

// Receive runs recv, which has the transport fill v for a scoped call, and tells its Receiver how that went.
func (r *Recycler) Receive(call *scope.Receiver, v any, recv func(any) error) error {
	lending := message.LendPayloads
	switch {
	case !call.Await(v):
		lending = message.LendNothing
	case call.Method.WholeMessages:
		lending = message.LendWhole
	}
	expected, succeeded := r.Expect(v, lending), false
	defer func() { // on a panic too, or the next message at this address would borrow
		var memory block.List
		var decoded bool
		if expected {
			memory, decoded = r.Collect(v)
		}
		switch {
		case !succeeded:
			call.Failed(memory)
		// Connect shows an empty message to no codec. A Keep of it should not end all recycling.
		case decoded || expected && proto.Size(v.(proto.Message)) == 0:
			call.Received(v, memory)
		default:
			call.Received(nil, memory)
		}
	}()
	err := recv(v)
	succeeded = err == nil
	if succeeded && lending != message.LendNothing {
		r.NoteBytesFields(call.Method, v)
	}
	return err
}

// Expect notes that a transport is about to receive into v.
//
// If it reports true, the caller must call Collect, with v still alive. It reports
// false if v is foreign, or if an interceptor further out expects it already.
func (r *Recycler) Expect(v any, lending message.Lending) bool {
	return table.Of(v) != nil && r.receivers.Insert(address.OfObject(v), receiver{lending: lending, scoped: true})
}

// ExpectUnscoped is Expect for a message that must borrow nothing. It reports false, as there is
// no need, unless the codec could take v for a scoped method's request. R may be nil.
func (r *Recycler) ExpectUnscoped(v any) bool {
	return r != nil && r.requestTypeOf(v) != nil && r.receivers.Insert(address.OfObject(v), receiver{unscoped: true})
}

// Collect ends an Expect. It returns the memory lent to v, which the caller owns,
// and reports whether the Recycler decoded into v at all.
func (r *Recycler) Collect(v any) (memory block.List, decoded bool) {
	waiting := r.receivers.Remove(address.OfObject(v))
	return waiting.memory, waiting.decoded
}

// Decode fills m, which is of type t, from data, to which it keeps no reference. It lends what a
// scope wants. MayBeRequest means that m may be a unary request, which no interceptor expects yet.
func (r *Recycler) Decode(data mem.BufferSlice, m proto.Message, t *table.Type, mayBeRequest bool) error {
	var waiting receiver
	var request *requestType
	if r.receivers != nil {
		r.ForgetRequest(m)
		r.receivers.Update(address.OfObject(m), func(w *receiver) bool {
			w.decoded, waiting = true, *w
			return true
		})
	}
	if mayBeRequest && !waiting.scoped && !waiting.unscoped {
		request = r.requestTypeOf(m)
	}
	if r.dryRun != nil && !waiting.scoped && !request.isAwaited() && r.decodeForDryRun(data, m, t) {
		return nil
	}
	if request != nil {
		return r.decodeRequest(data, m, t, request)
	}
	loan, err := r.coder.Decode(data, m, t, waiting.lending)
	if !loan.Memory.Empty() {
		r.receivers.Update(address.OfObject(m), func(w *receiver) bool {
			loan.Memory.MoveTo(&w.memory)
			return true
		})
		loan.Memory.Abandon() // if an interceptor has given up on the call meanwhile
	}
	return err
}

// NoteBytesFields is for a message that a call of m has received, and might have borrowed. It
// lets a test's checker tell a method whose data was too small from one that receives none.
func (r *Recycler) NoteBytesFields(m *scope.Method, v any) {
	if r.Heap.FullWatcher() == nil || m.ReceivedBytesFields.Load() || table.Of(v) == nil {
		return
	}
	table.Of(v).EachPart(v.(proto.Message), func(p table.Part) bool {
		m.ReceivedBytesFields.CompareAndSwap(false, p.Kind == table.BytesPart)
		return p.Kind != table.BytesPart
	})
}
