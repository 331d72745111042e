package rebuf

import (
	"fmt"
	"regexp"
	"strings"

	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"

	"github.com/rebuf/rebuf/internal/block"
)

// A method is one of those named in WithScopes.
type method struct {
	block.Method
	calls    block.Counter
	outcomes [outcomeCount]block.Counter
}

// An outcome is what became of a call's memory: recycled, or why it was abandoned.
type outcome uint8

const (
	recycled outcome = iota
	failed
	canceled
	requested
	disabled
	otherCodec
	overflowed
	unscopedHandler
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
	method *method
	count  int
	others *tally // most scopes see one method
}

func (t *tally) add(m *method) {
	for t.method != nil && t.method != m {
		if t.others == nil {
			t.others = new(tally)
		}
		t = t.others
	}
	t.method = m
	t.count++
}

// settle counts the waiting calls, and forgets them.
func (t *tally) settle(o outcome) {
	for calls := t; calls != nil && calls.method != nil; calls = calls.others {
		if o == recycled && calls.method.Off.Load() {
			calls.method.outcomes[disabled].Add(calls.count)
		} else {
			calls.method.outcomes[o].Add(calls.count)
		}
	}
	*t = tally{}
}
