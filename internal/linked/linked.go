// Package linked looks up the gRPC methods whose descriptors are linked into the program.
// Names have the form "/package.Service/Method".
package linked

import (
	"strings"

	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
)

// Find returns the method that has exactly the given name, or nil.
func Find(name string) protoreflect.MethodDescriptor {
	path, rooted := strings.CutPrefix(name, "/")
	if !rooted {
		return nil
	}
	serviceName, method, _ := strings.Cut(path, "/")
	found, _ := protoregistry.GlobalFiles.FindDescriptorByName(protoreflect.FullName(serviceName))
	service, isService := found.(protoreflect.ServiceDescriptor)
	if !isService {
		return nil
	}
	return service.Methods().ByName(protoreflect.Name(method))
}

// Methods yields every method with its name. The registry is locked meanwhile, so the
// loop must not call Find.
func Methods(yield func(string, protoreflect.MethodDescriptor) bool) {
	for file := range protoregistry.GlobalFiles.RangeFiles {
		for i := range file.Services().Len() {
			service := file.Services().Get(i)
			for j := range service.Methods().Len() {
				m := service.Methods().Get(j)
				if !yield("/"+string(service.FullName())+"/"+string(m.Name()), m) {
					return
				}
			}
		}
	}
}
