package rebuf

import (
	"fmt"
	"regexp"
	"strings"

	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
)

// A method is one of those named in WithScopes.
type method struct {
	name string
}

func newMethods(names []string) map[string]*method {
	methods := make(map[string]*method, len(names))
	for _, name := range names {
		methods[name] = &method{name: name}
	}
	return methods
}

var methodName = regexp.MustCompile(`^/[^/\s*]+/[^/\s*]+$`)

func checkMethodName(name string) {
	if !methodName.MatchString(name) {
		panic(fmt.Sprintf("rebuf: malformed method name %q: want the form /package.Service/Method", name))
	}
}

// scopedMethod returns the method of that name if its calls may borrow now.
func (r *Recycler) scopedMethod(name string) *method {
	if r.userHeap() == nil {
		return nil
	}
	return r.scoped[name]
}

// unaryRequest returns the request type of a unary method whose descriptor is
// linked into the program.
func (m *method) unaryRequest() (protoreflect.FullName, bool) {
	name := protoreflect.FullName(strings.ReplaceAll(m.name[1:], "/", "."))
	found, _ := protoregistry.GlobalFiles.FindDescriptorByName(name)
	desc, ok := found.(protoreflect.MethodDescriptor)
	if !ok || desc.IsStreamingClient() || desc.IsStreamingServer() {
		return "", false
	}
	return desc.Input().FullName(), true
}
