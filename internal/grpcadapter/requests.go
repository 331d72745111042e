package grpcadapter

import (
	"log/slog"
	"sync"
	"sync/atomic"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/rebuf/rebuf/internal/core"
	"github.com/rebuf/rebuf/internal/linked"
	"github.com/rebuf/rebuf/internal/message"
	"github.com/rebuf/rebuf/internal/scope"
	"github.com/rebuf/rebuf/internal/table"
)

// requestTypes tells the codec which types the scoped unary methods take.
type requestTypes struct {
	*core.Recycler
	// known has the names of the scoped methods whose type the codec has been told.
	known sync.Map
	// waiting has the count that a unary call adds to until its request has been decoded,
	// by method name. It has the methods whose type is lent whole, and in a dry run all scoped ones.
	waiting sync.Map // to *atomic.Int32
}

func newRequestTypes(recycler *core.Recycler) *requestTypes {
	r := &requestTypes{Recycler: recycler}
	for name, m := range r.Methods() {
		if desc := linked.Find(name); desc != nil && isUnary(desc) {
			r.add(m, desc.Input().FullName())
		}
	}
	return r
}

func isUnary(m protoreflect.MethodDescriptor) bool {
	return !m.IsStreamingClient() && !m.IsStreamingServer()
}

// learn notes the type of a request, for a method whose descriptor is not linked in.
func (r *requestTypes) learn(m *scope.Method, req any) {
	if _, known := r.known.Load(m); known {
		return
	}
	if t := table.Of(req); t != nil {
		r.add(m, t.NameOf(req.(proto.Message)))
	}
}

func (r *requestTypes) add(m *scope.Method, name protoreflect.FullName) {
	r.known.Store(m, true)
	t := r.LendRequests(name)
	if !m.WholeMessages {
		if r.HasDryRun() {
			r.waiting.Store(m.Name, &t.WantPayloads)
		}
		return
	}
	r.waiting.Store(m.Name, &t.WantWhole)
	for other, desc := range linked.Methods {
		if isUnary(desc) && desc.Input().FullName() == name && !r.lendsWhole(other) {
			r.waiting.LoadOrStore(other, &t.WantOwn)
		}
	}
}

func (r *requestTypes) lendsWhole(method string) bool {
	m := r.Methods()[method]
	return m != nil && m.WholeMessages
}

// begin has the codec know that a unary call waits for its request.
func (r *requestTypes) begin(call *scope.Call) {
	count, found := r.waiting.Load(call.Name())
	if !found {
		return
	}
	waiting := count.(*atomic.Int32)
	if waiting.Load() < 0 {
		r.LogOnce("a message scope lends only payloads, since other code decodes its request type too; "+
			"give rebuf's options to every server and connection", slog.String("method", call.Name()))
	}
	if m := r.Methods()[call.Name()]; m == nil || !m.WholeMessages || !m.IsOff(r.UserHeap()) {
		call.AwaitRequest(waiting)
	}
}

// collect returns what was lent to a message that call, which may be nil, has received.
func (r *requestTypes) collect(call *scope.Call, v any) message.Loan {
	request := r.CollectRequest(v)
	if request.Whole && (call == nil || !call.Unary() || !r.lendsWhole(call.Name())) {
		core.Disown(v.(proto.Message), &request)
	}
	return request
}
