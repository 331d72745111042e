package codec

import (
	"maps"
	"sync"
	"sync/atomic"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/rebuf/rebuf/internal/block"
)

// requests holds what was lent to unary requests. A server decodes those before any
// interceptor has run, so the codec goes by their type.
type requests struct {
	lent handoff[Request]

	mu    sync.Mutex                                             // held to replace types
	types atomic.Pointer[map[protoreflect.FullName]*RequestType] // nil, or a map that is never written to
}

// A Request is what was lent to a message because of its type.
type Request struct {
	Memory block.List
	// Whole means that the message's structs are borrowed too.
	Whole bool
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
func (r *requests) lending(name protoreflect.FullName) Lending {
	switch t := r.typeNamed(name); {
	case t == nil:
		return LendNothing
	case t.WantWhole.Load() > 0 && t.WantOwn.Load() == 0 && t.WantPayloads.Load() == 0:
		return LendWhole
	}
	return LendPayloads
}

// awaited reports whether a scoped call waits for a request of the given type.
func (r *requests) awaited(name protoreflect.FullName) bool {
	t := r.typeNamed(name)
	return t != nil && (t.WantWhole.Load() > 0 || t.WantPayloads.Load() > 0)
}

func (r *requests) typeNamed(name protoreflect.FullName) *RequestType {
	if types := r.types.Load(); types != nil {
		return (*types)[name]
	}
	return nil
}

// LendRequests has a server decode messages of the given type into recycled
// memory, whichever method they are for, in case CollectRequest wants it.
func (e *Engine) LendRequests(name protoreflect.FullName) *RequestType {
	r := &e.links.requests
	r.mu.Lock()
	defer r.mu.Unlock()
	if t := r.typeNamed(name); t != nil {
		return t
	}
	types := map[protoreflect.FullName]*RequestType{name: {}}
	if old := r.types.Load(); old != nil {
		maps.Copy(types, *old)
	}
	r.types.Store(&types)
	return types[name]
}

// NameOf returns the name of v's type, unless that is foreign.
func (e *Engine) NameOf(v any) (_ protoreflect.FullName, native bool) {
	p := e.coder.PlanOf(v)
	if p.Foreign() {
		return "", false
	}
	return p.NameOf(v.(proto.Message)), true
}

// CollectRequest returns what was lent to v because of its type. The caller owns the memory.
func (e *Engine) CollectRequest(v any) Request { return e.links.requests.lent.take(v) }

// Disown gives v ordinary memory throughout, in place of r, which it was lent by mistake.
func (r *Request) Disown(v any) {
	m := v.(proto.Message)
	// proto.Clone would leave strings in chunks that they share.
	if data, err := (proto.MarshalOptions{AllowPartial: true}).Marshal(m); err == nil {
		_ = proto.UnmarshalOptions{AllowPartial: true}.Unmarshal(data, m) // it was decoded once already
	}
	r.Memory.Abandon() // an earlier stats handler has seen it
}

// forgetRequest comes before v is decoded. If v is being reused, it must not bring along
// an earlier loan.
func (e *Engine) forgetRequest(v any) {
	if e.links != nil {
		earlier := e.CollectRequest(v)
		earlier.Memory.Abandon()
	}
}
