package program

import (
	"go/constant"
	"go/types"
	"slices"
	"strings"

	"golang.org/x/tools/go/ssa"
)

// A Method is one implementation of a gRPC method, on one server.
type Method struct {
	Name string // "/package.Service/Method"
	// Registration is the call that gives the implementation to the server.
	Registration ssa.Instruction
	// Receiver is the implementation's type, or nil if that comes from outside the program.
	Receiver types.Type
	// Func is the Go method, if Receiver has one of the method's name.
	Func *ssa.Function
	// Handler is the function in the service's description.
	Handler                      *ssa.Function
	ClientStreams, ServerStreams bool
	Server                       *Server
}

// Unary reports whether the method has no stream.
func (m *Method) Unary() bool { return !m.ClientStreams && !m.ServerStreams }

// IsHandler reports whether fn is the generated function that gRPC calls for the method, or a closure in that.
func (m *Method) IsHandler(fn *ssa.Function) bool { return m.Handler == fn || m.Handler == fn.Parent() }

// IsHandler reports whether fn is the handler of any method.
func (p *Program) IsHandler(fn *ssa.Function) bool {
	return slices.ContainsFunc(p.Methods, func(method *Method) bool { return method.IsHandler(fn) })
}

// StreamedType returns the type of the messages that a client streams to the method, or nil if that is not known.
func (m *Method) StreamedType() types.Type {
	if m.Func == nil || m.Func.Signature.Params().Len() != 1 {
		return nil
	}
	return ReceivedType(m.Func.Signature.Params().At(0).Type())
}

// Unimplemented reports whether the method is a generated placeholder.
func (m *Method) Unimplemented() bool {
	if m.Func == nil || m.Func.Object() == nil {
		return false
	}
	receiver := Deref(m.Func.Object().(*types.Func).Signature().Recv().Type())
	named, ok := receiver.(*types.Named)
	return ok && strings.HasPrefix(named.Obj().Name(), "Unimplemented")
}

func (p *Program) findMethods() {
	calls := p.callsNamed(GRPCPath, "(*"+GRPCPath+".Server).RegisterService")
	for _, call := range append(calls, p.invokes["RegisterService"]...) {
		args := arguments(call.Common())
		if len(args) == 3 && IsNamed(Deref(args[1].Type()), GRPCPath, "ServiceDesc") {
			p.register(call, args)
		}
	}
	slices.SortStableFunc(p.Methods, func(a, b *Method) int { return strings.Compare(a.Name, b.Name) })
}

// register adds the methods of a RegisterService call. Its args are the server, the description and the implementation.
func (p *Program) register(call ssa.CallInstruction, args []ssa.Value) {
	// In a generated RegisterXServer, each caller pairs a server with an implementation.
	fn := call.Parent()
	if parameter(args[2]) != nil && len(p.callers[fn]) > 0 && len(p.callers[fn]) == len(p.CallsOf(fn)) {
		for _, outer := range p.callers[fn] {
			if outer.Parent() != fn && !isForwarder(outer.Parent()) {
				p.addService(outer, substitute(args, outer))
			}
		}
		return
	}
	if !isForwarder(fn) && (parameter(args[2]) == nil || !p.inGeneratedFile(fn)) {
		p.addService(call, args)
	}
}

// isForwarder reports whether fn is the compiler's wrapper of an embedded RegisterService.
func isForwarder(fn *ssa.Function) bool {
	return fn.Name() == "RegisterService" && len(fn.Params) == 3 && fn.Synthetic != ""
}

// parameter returns the parameter that v is, whatever interface it has been converted to.
func parameter(v ssa.Value) *ssa.Parameter {
	switch v := v.(type) {
	case *ssa.ChangeInterface:
		return parameter(v.X)
	case *ssa.ChangeType:
		return parameter(v.X)
	case *ssa.Parameter:
		return v
	}
	return nil
}

// substitute replaces each parameter among values by what call passes for it.
func substitute(values []ssa.Value, call ssa.CallInstruction) []ssa.Value {
	values = slices.Clone(values)
	for i, v := range values {
		if named := parameter(v); named != nil {
			values[i] = call.Common().Args[slices.Index(named.Parent().Params, named)]
		}
	}
	return values
}

func (p *Program) addService(call ssa.CallInstruction, args []ssa.Value) {
	descs := p.trace(func(v ssa.Value) bool { return is[*ssa.Global](v) || is[*ssa.Alloc](v) }, args[1])
	if descs.lost {
		p.Unread = append(p.Unread, call)
	}
	for _, desc := range descs.sources {
		methods, ok := p.readDesc(desc)
		if !ok {
			p.Unread = append(p.Unread, call)
		}
		p.addMethods(call, args[0], args[2], methods)
	}
}

func (p *Program) addMethods(call ssa.Instruction, server, implementation ssa.Value, methods []Method) {
	targets := p.TargetsOf(implementation)
	receivers := slices.Clone(targets.Types)
	if targets.Open || len(receivers) == 0 {
		receivers = append(receivers, nil)
	}
	for _, server := range p.serversOf(server) {
		for _, method := range methods {
			for _, receiver := range receivers {
				found := method
				found.Registration, found.Server, found.Receiver = call, server, receiver
				if receiver != nil {
					found.Func = p.MethodOf(receiver, nil, goName(method.Name))
				}
				if found.Func != nil || !targets.Guessed || receiver == nil {
					p.Methods = append(p.Methods, &found)
				}
			}
		}
	}
}

// goName returns the name that protoc-gen-go gives a method.
func goName(fullName string) string {
	var name strings.Builder
	for word := range strings.SplitSeq(fullName[strings.LastIndex(fullName, "/")+1:], "_") {
		if word != "" {
			name.WriteString(strings.ToUpper(word[:1]) + word[1:])
		}
	}
	return name.String()
}

// readDesc returns the methods in the grpc.ServiceDesc at an address, and whether that is all of them.
func (p *Program) readDesc(address ssa.Value) (methods []Method, complete bool) {
	desc := p.literal(address)
	service, complete := constantString(desc["ServiceName"])
	for _, list := range []ssa.Value{desc["Methods"], desc["Streams"]} {
		slice, ok := list.(*ssa.Slice)
		if !ok || !isLiteral(slice.X) {
			complete = complete && (list == nil || is[*ssa.Const](list))
			continue
		}
		for _, use := range *slice.X.Referrers() {
			element, isElement := use.(*ssa.IndexAddr)
			if !isElement {
				continue
			}
			method, ok := p.readMethod(service, p.literal(element))
			if ok {
				methods = append(methods, method)
			}
			complete = complete && ok
		}
	}
	return methods, complete
}

func (p *Program) readMethod(service string, fields map[string]ssa.Value) (Method, bool) {
	name, unary := constantString(fields["MethodName"])
	if !unary {
		name, _ = constantString(fields["StreamName"])
	}
	if service == "" || name == "" || fields["Handler"] == nil {
		return Method{}, false
	}
	handlers := p.TargetsOf(fields["Handler"]).Functions
	if len(handlers) != 1 {
		return Method{}, false
	}
	clientStreams := isTrue(fields["ClientStreams"])
	return Method{
		Name: "/" + service + "/" + name, Handler: handlers[0],
		ClientStreams: clientStreams, ServerStreams: isTrue(fields["ServerStreams"]) || !unary && !clientStreams,
	}, true
}

func isTrue(v ssa.Value) bool {
	c, isConstant := v.(*ssa.Const)
	return v != nil && (!isConstant || constant.BoolVal(c.Value))
}

// literal returns the fields of the struct that is built at an address.
func (p *Program) literal(address ssa.Value) map[string]ssa.Value {
	var uses []ssa.Instruction
	if global, ok := address.(*ssa.Global); ok {
		uses = p.descUses[global]
	} else if address.Referrers() != nil {
		uses = *address.Referrers()
	}
	fields := map[string]ssa.Value{}
	for _, use := range uses {
		switch use := use.(type) {
		case *ssa.Store:
			if copied, ok := isLoad(use.Val); ok && use.Addr == address && copied.X != address {
				fields = p.literal(copied.X)
			}
		case *ssa.FieldAddr:
			for _, fieldUse := range *use.Referrers() {
				if store, ok := fieldUse.(*ssa.Store); ok {
					fields[fieldOf(use.X.Type(), use.Field).Name()] = store.Val
				}
			}
		}
	}
	return fields
}
