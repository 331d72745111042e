package core

import (
	"sync"
	"sync/atomic"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/rebuf/rebuf/internal/message"
	"github.com/rebuf/rebuf/internal/table"
)

// requests holds what was lent to unary requests. A server decodes those before any
// interceptor has run, so the codec goes by their type.
type requests struct {
	lent  handoff[message.Loan]
	types sync.Map // from protoreflect.FullName to *RequestType
}

// A RequestType is the type of a scoped unary method's requests. Other methods may share it,
// and a part that they keep of a whole message would pin its arena. So it counts the calls
// that wait for such a request, and lends whole messages only if all of them want that.
type RequestType struct {
	WantWhole, WantOwn atomic.Int32
	// WantPayloads takes the place of WantOwn for scoped methods, if a dry run must tell them apart.
	WantPayloads atomic.Int32
}

// lending returns how to decode a message that no interceptor expects.
func (r *requests) lending(name protoreflect.FullName) message.Lending {
	switch t := r.typeNamed(name); {
	case t == nil:
		return message.LendNothing
	case t.WantWhole.Load() > 0 && t.WantOwn.Load() == 0 && t.WantPayloads.Load() == 0:
		return message.LendWhole
	}
	return message.LendPayloads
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

// LendsRequestsLike reports whether LendRequests has been given v's type.
func (r *Recycler) LendsRequestsLike(v any) bool {
	t := table.Of(v)
	return r.links != nil && t != nil && r.links.requests.typeNamed(t.NameOf(v.(proto.Message))) != nil
}

// CollectRequest returns what was lent to v because of its type. The caller owns the memory.
func (r *Recycler) CollectRequest(v any) message.Loan { return r.links.requests.lent.take(v) }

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
		earlier := r.CollectRequest(v)
		earlier.Memory.Abandon()
	}
}
