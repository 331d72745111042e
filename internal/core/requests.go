package core

import (
	"log/slog"
	"sync"
	"sync/atomic"

	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/rebuf/rebuf/internal/address"
	"github.com/rebuf/rebuf/internal/block"
	"github.com/rebuf/rebuf/internal/linked"
	"github.com/rebuf/rebuf/internal/message"
	"github.com/rebuf/rebuf/internal/parts"
	"github.com/rebuf/rebuf/internal/scope"
	"github.com/rebuf/rebuf/internal/table"
)

// requests holds what was lent to unary requests. A gRPC server decodes those before any
// interceptor has run, so the codec goes by their type.
type requests struct {
	types sync.Map // from protoreflect.FullName to *requestType
	// waiting has, by method name, the count that a unary call adds to until its request has been decoded.
	waiting sync.Map // to *atomic.Int32

	lent handoff[block.List]
	// whole has the type of each uncollected message that was lent whole. Unlike lent, it loses none.
	// The entry of one that nobody collects goes when another is decoded at its address.
	whole address.Map[*requestType]
}

// A requestType is the type of a scoped unary method's requests. Other methods may share it,
// and a part that they keep of a whole message would pin its arena. So it counts the calls
// that wait for such a request, and lends whole messages only if all of them want that.
type requestType struct {
	// wantWhole is one less for each message that was lent whole, until a call collects that. Under Install,
	// a server or a client without the options may decode the type too, and collects nothing. So in all,
	// it is lent no more whole messages than there have been calls waiting at once.
	wantWhole, wantPayloads, wantNothing atomic.Int32
}

// takeWhole reports whether the next message may be lent whole, and if so counts it.
func (t *requestType) takeWhole() bool {
	for n := t.wantWhole.Load(); n > 0 && t.wantNothing.Load() == 0 && t.wantPayloads.Load() == 0; n = t.wantWhole.Load() {
		if t.wantWhole.CompareAndSwap(n, n-1) {
			return true
		}
	}
	return false
}

// isAwaited reports whether a scoped call waits for a request of type t, which may be nil.
func (t *requestType) isAwaited() bool {
	return t != nil && (t.wantWhole.Load() > 0 || t.wantPayloads.Load() > 0)
}

// requestTypeOf returns nil unless v has the type of a scoped method's requests.
func (r *Recycler) requestTypeOf(v any) (t *requestType) {
	if r.requests != nil && table.Of(v) != nil {
		found, _ := r.requests.types.Load(table.Of(v).NameOf(v.(proto.Message)))
		t, _ = found.(*requestType)
	}
	return t
}

// LendRequests has the codec decode the request types of the scoped unary methods into recycled
// memory, whichever method a message is for, in case CollectRequest wants it.
func (r *Recycler) LendRequests() {
	for name, m := range r.Methods {
		if desc := linked.Find(name); desc != nil && isUnary(desc) {
			r.lendRequestsOf(m, desc.Input().FullName())
		}
	}
}

// LearnRequest is LendRequests for a method whose descriptor is not linked in, given one of its requests.
func (r *Recycler) LearnRequest(m *scope.Method, request any) {
	if _, known := r.requests.waiting.Load(m.Name); !known && table.Of(request) != nil {
		r.lendRequestsOf(m, table.Of(request).NameOf(request.(proto.Message)))
	}
}

func (r *Recycler) lendRequestsOf(m *scope.Method, input protoreflect.FullName) {
	known, _ := r.requests.types.LoadOrStore(input, new(requestType))
	t := known.(*requestType)
	if !m.WholeMessages {
		r.requests.waiting.Store(m.Name, &t.wantPayloads)
		return
	}
	r.requests.waiting.Store(m.Name, &t.wantWhole)
	for other, desc := range linked.Methods {
		if r.Methods[other] == nil && isUnary(desc) && desc.Input().FullName() == input {
			r.requests.waiting.Store(other, &t.wantNothing)
		}
	}
}

func isUnary(m protoreflect.MethodDescriptor) bool {
	return !m.IsStreamingClient() && !m.IsStreamingServer()
}

// AwaitRequest has the codec know that a call, which has just begun, may wait for a unary request.
func (r *Recycler) AwaitRequest(call *scope.Call) {
	count, found := r.requests.waiting.Load(call.Name)
	if !found {
		return
	}
	waiting := count.(*atomic.Int32)
	if waiting.Load() < 0 {
		r.LogOnce("a message scope lends only payloads, since other code decodes its request type too; "+
			"give rebuf's options to every server and connection", slog.String("method", call.Name))
	}
	if m := r.Methods[call.Name]; m == nil || !m.WholeMessages || !m.IsOff(r.UserHeap()) {
		call.AwaitRequest(waiting)
	}
}

// decodeRequest is Decode for a message that no interceptor expects, and whose type is a scoped method's.
func (r *Recycler) decodeRequest(data mem.BufferSlice, m proto.Message, t *table.Type, request *requestType) error {
	lending := message.LendPayloads
	if request.takeWhole() {
		lending = message.LendWhole
	}
	loan, err := r.coder.Decode(data, m, t, lending)
	if loan.Whole {
		r.requests.whole.Insert(address.OfObject(m), request)
	} else if lending == message.LendWhole {
		request.wantWhole.Add(1)
	}
	if !loan.Memory.Empty() {
		r.requests.lent.put(m, loan.Memory)
	}
	return err
}

// CollectRequest returns what was lent to v because of its type, which the caller owns. Call, which may
// be nil, has received v. If that has more than the call may borrow, it gets ordinary memory throughout.
func (r *Recycler) CollectRequest(call *scope.Call, v any) block.List {
	whole, memory := r.requests.whole.Remove(address.OfObject(v)), r.requests.lent.take(v)
	if whole != nil {
		whole.wantWhole.Add(1)
	}
	// Another codec may have put a foreign value at the address of a message that nobody collected.
	if whole != nil && table.Of(v) != nil && (call == nil || !call.Unary || !r.lendsWhole(call.Name)) {
		parts.Recode(v.(proto.Message), v.(proto.Message)) // proto.Clone would leave strings in chunks that they share
		memory.Abandon()                                   // an earlier stats handler has seen it
	}
	return memory
}

func (r *Recycler) lendsWhole(method string) bool {
	return r.Methods[method] != nil && r.Methods[method].WholeMessages
}

// ForgetRequest comes before any codec decodes v. If v is being reused, it must not bring along
// an earlier loan.
func (r *Recycler) ForgetRequest(v any) {
	if r.requests != nil {
		r.requests.whole.Remove(address.OfObject(v))
		earlier := r.requests.lent.take(v)
		earlier.Abandon()
	}
}
