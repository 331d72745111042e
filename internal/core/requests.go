package core

import (
	"sync"
	"sync/atomic"

	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/rebuf/rebuf/internal/block"
	"github.com/rebuf/rebuf/internal/message"
	"github.com/rebuf/rebuf/internal/table"
)

// requests holds what was lent to unary requests. A server decodes those before any
// interceptor has run, so the codec goes by their type.
type requests struct {
	lent  handoff[block.List]
	types sync.Map // from protoreflect.FullName to *RequestType
	// whole has the type of each uncollected message that was lent whole. Unlike lent, it loses none.
	// The entry of one that nobody collects goes when another is decoded at its address.
	whole linkTable[*RequestType]
}

// A RequestType is the type of a scoped unary method's requests. Other methods may share it,
// and a part that they keep of a whole message would pin its arena. So it counts the calls
// that wait for such a request, and lends whole messages only if all of them want that.
type RequestType struct {
	// WantWhole is one less for each message that was lent whole, until a call collects that. Under Install,
	// a server or a client without the options may decode the type too, and collects nothing. So in all,
	// it is lent no more whole messages than there have been calls waiting at once.
	WantWhole, WantOwn atomic.Int32
	// WantPayloads takes the place of WantOwn for scoped methods, if a dry run must tell them apart.
	WantPayloads atomic.Int32
}

// takeWhole reports whether the next message may be lent whole, and if so counts it.
func (t *RequestType) takeWhole() bool {
	for n := t.WantWhole.Load(); n > 0 && t.WantOwn.Load() == 0 && t.WantPayloads.Load() == 0; n = t.WantWhole.Load() {
		if t.WantWhole.CompareAndSwap(n, n-1) {
			return true
		}
	}
	return false
}

// decodeRequest is Decode for a message that no interceptor expects, and whose type is a scoped method's.
func (r *Recycler) decodeRequest(data mem.BufferSlice, m proto.Message, t *table.Type, request *RequestType) error {
	lending := message.LendPayloads
	if request.takeWhole() {
		lending = message.LendWhole
	}
	loan, err := r.coder.Decode(data, m, t, lending)
	if loan.Whole {
		r.links.requests.whole.insert(m, request)
	} else if lending == message.LendWhole {
		request.WantWhole.Add(1)
	}
	if !loan.Memory.Empty() {
		r.links.requests.lent.put(m, loan.Memory)
	}
	return err
}

// awaited reports whether a scoped call waits for a request of the given type.
func (r *requests) awaited(name protoreflect.FullName) bool {
	t := r.typeNamed(name)
	return t != nil && (t.WantWhole.Load() > 0 || t.WantPayloads.Load() > 0)
}

func (r *requests) typeNamed(name protoreflect.FullName) *RequestType {
	found, _ := r.types.Load(name)
	t, _ := found.(*RequestType)
	return t
}

// LendRequests has a server decode messages of the given type into recycled
// memory, whichever method they are for, in case CollectRequest wants it.
func (r *Recycler) LendRequests(name protoreflect.FullName) *RequestType {
	t, _ := r.links.requests.types.LoadOrStore(name, new(RequestType))
	return t.(*RequestType)
}

// ExpectUnscoped is Expect for a message that must borrow nothing. It reports false, as there is
// no need, unless the codec could take v for a scoped method's request. R may be nil.
func (r *Recycler) ExpectUnscoped(v any) bool {
	if r == nil || r.links == nil {
		return false
	}
	t := table.Of(v)
	return t != nil && r.links.requests.typeNamed(t.NameOf(v.(proto.Message))) != nil &&
		r.links.receivers.insert(v, receiver{unscoped: true})
}

// CollectRequest returns what was lent to v because of its type. The caller owns the memory.
func (r *Recycler) CollectRequest(v any) message.Loan {
	request, whole := r.links.requests.whole.remove(v)
	if whole {
		request.WantWhole.Add(1)
	}
	// Another codec may have put a foreign value at the address of a message that nobody collected.
	return message.Loan{Memory: r.links.requests.lent.take(v), Whole: whole && table.Of(v) != nil}
}

// Disown gives m ordinary memory throughout, in place of a loan that it got by mistake.
func Disown(m proto.Message, loan *message.Loan) {
	// proto.Clone would leave strings in chunks that they share.
	if data, err := (proto.MarshalOptions{AllowPartial: true}).Marshal(m); err == nil {
		_ = proto.UnmarshalOptions{AllowPartial: true}.Unmarshal(data, m) // it was decoded once already
	}
	loan.Memory.Abandon() // an earlier stats handler has seen it
}

// ForgetRequest comes before any codec decodes v. If v is being reused, it must not bring along
// an earlier loan.
func (r *Recycler) ForgetRequest(v any) {
	if r.links != nil {
		r.links.requests.whole.remove(v)
		earlier := r.links.requests.lent.take(v)
		earlier.Abandon()
	}
}
