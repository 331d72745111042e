package rebuf

import (
	"fmt"
	"regexp"
	"strings"
	"sync/atomic"

	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"

	"github.com/rebuf/rebuf/internal/block"
)

// A method is one of those named in WithScopes.
type method struct {
	block.Method
	calls    atomic.Uint64
	outcomes [outcomeCount]atomic.Uint64
}

// An outcome is what became of a call's memory: recycled, or why it was abandoned.
type outcome int

const (
	recycled outcome = iota
	failed
	canceled
	requested
	disabled
	otherCodec
	overflowed
	outcomeCount
)

func newMethods(names []string) map[string]*method {
	methods := make(map[string]*method, len(names))
	for _, name := range names {
		methods[name] = &method{Method: block.Method{Name: name}}
	}
	return methods
}

var methodName = regexp.MustCompile(`^/[^/\s*]+/[^/\s*]+$`)

func checkMethodName(name string) {
	if !methodName.MatchString(name) {
		panic(fmt.Sprintf("rebuf: malformed method name %q: want the form /package.Service/Method", name))
	}
}

// beginCall counts a call, and returns its method if the call may borrow.
func (r *Recycler) beginCall(name string) *method {
	m := r.scoped[name]
	if m == nil {
		return nil
	}
	m.calls.Add(1)
	if m.Off.Load() || r.userHeap().Off() {
		m.outcomes[disabled].Add(1)
		return nil
	}
	return m
}

// unaryRequest returns the request type of a unary method whose descriptor is
// linked into the program.
func (m *method) unaryRequest() (protoreflect.FullName, bool) {
	name := protoreflect.FullName(strings.ReplaceAll(m.Name[1:], "/", "."))
	found, _ := protoregistry.GlobalFiles.FindDescriptorByName(name)
	desc, ok := found.(protoreflect.MethodDescriptor)
	if !ok || desc.IsStreamingClient() || desc.IsStreamingServer() {
		return "", false
	}
	return desc.Input().FullName(), true
}

// A tally holds the calls that wait to learn their outcome from a scope.
type tally struct {
	first  waitingCalls // most scopes see one method, and need no slice
	others []waitingCalls
}

type waitingCalls struct {
	method *method
	count  uint64
}

func (t *tally) add(m *method) {
	if t.first.method == nil || t.first.method == m {
		t.first = waitingCalls{m, t.first.count + 1}
		return
	}
	for i := range t.others {
		if t.others[i].method == m {
			t.others[i].count++
			return
		}
	}
	t.others = append(t.others, waitingCalls{m, 1})
}

// settle counts the waiting calls, and forgets them.
func (t *tally) settle(o outcome) {
	if t.first.method == nil {
		return
	}
	t.first.settle(o)
	for _, calls := range t.others {
		calls.settle(o)
	}
	*t = tally{}
}

func (w waitingCalls) settle(o outcome) {
	if o == recycled && w.method.Off.Load() {
		o = disabled
	}
	w.method.outcomes[o].Add(w.count)
}
