package intercept

import (
	"strings"
	"sync"
	"sync/atomic"

	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"

	"github.com/rebuf/rebuf/internal/codec"
	"github.com/rebuf/rebuf/internal/scope"
)

// requestTypes tells the codec which types the scoped unary methods take.
type requestTypes struct {
	*Config
	// known has the names of the scoped methods whose type the codec has been told.
	known sync.Map
	// waiting has the count that a unary call adds to until its request has been decoded,
	// by method name. It has only the methods whose type is lent whole.
	waiting sync.Map // to *atomic.Int32
}

func newRequestTypes(c *Config) *requestTypes {
	r := &requestTypes{Config: c}
	for name, m := range c.Methods {
		found, _ := protoregistry.GlobalFiles.FindDescriptorByName(protoreflect.FullName(strings.ReplaceAll(name[1:], "/", ".")))
		if desc, ok := found.(protoreflect.MethodDescriptor); ok && isUnary(desc) {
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
	if name, native := r.Engine.NameOf(req); native {
		r.add(m, name)
	}
}

func (r *requestTypes) add(m *scope.Method, name protoreflect.FullName) {
	r.known.Store(m, true)
	t := r.Engine.LendRequests(name)
	if !m.WholeMessages {
		return
	}
	r.waiting.Store(m.Name, &t.WantWhole)
	for other := range unaryMethodsTaking(name) {
		if !r.lendsWhole(other) {
			r.waiting.Store(other, &t.WantOwn)
		}
	}
}

func (c *Config) lendsWhole(method string) bool {
	m := c.Methods[method]
	return m != nil && m.WholeMessages
}

// unaryMethodsTaking yields the full names of the linked methods that take a request type.
func unaryMethodsTaking(request protoreflect.FullName) func(yield func(string) bool) {
	return func(yield func(string) bool) {
		for file := range protoregistry.GlobalFiles.RangeFiles {
			for i := range file.Services().Len() {
				service := file.Services().Get(i)
				for j := range service.Methods().Len() {
					m := service.Methods().Get(j)
					if isUnary(m) && m.Input().FullName() == request && !yield("/"+string(service.FullName())+"/"+string(m.Name())) {
						return
					}
				}
			}
		}
	}
}

// begin has the codec know that a unary call waits for its request.
func (r *requestTypes) begin(call *scope.Call) {
	count, found := r.waiting.Load(call.Name())
	if !found {
		return
	}
	if m := r.Methods[call.Name()]; m == nil || !m.WholeMessages || !m.IsOff(r.UserHeap()) {
		call.AwaitRequest(count.(*atomic.Int32))
	}
}

// collect returns what was lent to a message that call, which may be nil, has received.
func (r *requestTypes) collect(call *scope.Call, message any) codec.Request {
	request := r.Engine.CollectRequest(message)
	if request.Whole && (call == nil || !call.Unary() || !r.lendsWhole(call.Name())) {
		request.Disown(message)
	}
	return request
}
