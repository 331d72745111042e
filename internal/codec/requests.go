package codec

import (
	"maps"
	"sync"
	"sync/atomic"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/rebuf/rebuf/internal/block"
)

// requests holds the payloads of unary requests. A server decodes those before any
// interceptor has run, so the codec goes by their type.
type requests struct {
	memory handoff[block.List]

	mu    sync.Mutex                                     // held to replace types
	types atomic.Pointer[map[protoreflect.FullName]bool] // nil, or a set that is never written to
}

func (r *requests) lendsTo(name protoreflect.FullName) bool {
	types := r.types.Load()
	return types != nil && (*types)[name]
}

// LendRequests has a server decode messages of the given type into recycled
// memory, whichever method they are for, in case CollectRequest wants it.
func (e *Engine) LendRequests(name protoreflect.FullName) {
	r := &e.links.requests
	if r.lendsTo(name) {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	types := map[protoreflect.FullName]bool{name: true}
	if old := r.types.Load(); old != nil {
		maps.Copy(types, *old)
	}
	r.types.Store(&types)
}

// LendRequestsLike is LendRequests for v's type, unless that is foreign.
func (e *Engine) LendRequestsLike(v any) {
	if p := e.coder.PlanOf(v); !p.Foreign() {
		e.LendRequests(p.NameOf(v.(proto.Message)))
	}
}

// CollectRequest returns the memory lent to v because of its type. The caller owns it.
func (e *Engine) CollectRequest(v any) block.List { return e.links.requests.memory.take(v) }

// forgetRequest comes before v is decoded. If v is being reused, it must not bring along
// an earlier loan.
func (e *Engine) forgetRequest(v any) {
	if e.links != nil {
		earlier := e.CollectRequest(v)
		earlier.Abandon()
	}
}
