package program

import (
	"go/types"
	"slices"
	"strings"

	"golang.org/x/tools/go/ssa"
)

// The types in package grpc of the two kinds of client interceptor.
const (
	UnaryClientInterceptor  = "UnaryClientInterceptor"
	StreamClientInterceptor = "StreamClientInterceptor"
)

// A ClientCall is a place where the program starts a gRPC call, with Invoke or NewStream.
type ClientCall struct {
	// Method is empty if the name is not a constant, so that the call may be of any method.
	Method string
	Call   ssa.CallInstruction
	// Reply is the type of what the call receives, or nil if that is not known.
	Reply types.Type
	// Relayed means that the call is in an interceptor or a wrapper of a connection, which passes on a call
	// that started elsewhere.
	Relayed bool
}

// passesOn reports whether the call is relayed, or hands a name that it was given to an interceptor's next function.
func (c ClientCall) passesOn() bool {
	common := c.Call.Common()
	name := common.Args[slices.IndexFunc(common.Args, isString)]
	return c.Relayed || !common.IsInvoke() && common.StaticCallee() == nil && !is[*ssa.Const](name)
}

// ClientCalls returns the places where the program starts or relays a gRPC call.
func (p *Program) ClientCalls() []ClientCall {
	if p.SSA.ImportedPackage(GRPCPath) == nil {
		return nil
	}
	const conn = "(*" + GRPCPath + ".ClientConn)."
	calls := p.callsNamed(GRPCPath, conn+"Invoke", conn+"NewStream", GRPCPath+".Invoke", GRPCPath+".NewClientStream")
	for _, call := range slices.Concat(p.invokes["Invoke"], p.invokes["NewStream"]) {
		if p.IsConnectionMethod(call.Common().Method) {
			calls = append(calls, call)
		}
	}
	for _, next := range []string{"UnaryInvoker", "Streamer"} {
		calls = append(calls, p.dynamicCalls.at(p.GRPCType(next).Underlying())...)
	}
	for _, fn := range p.Functions {
		if fn.Signature.Variadic() && p.isRelay(fn) && !p.isPlumbing(fn) {
			calls = append(calls, p.callers[fn]...)
		}
	}
	var found []ClientCall
	for _, call := range calls {
		if !p.isPlumbing(call.Parent()) {
			found = append(found, p.readClientCall(call)...)
		}
	}
	return found
}

// readClientCall returns one ClientCall for each name that the call may be given.
func (p *Program) readClientCall(call ssa.CallInstruction) []ClientCall {
	fn, args := call.Parent(), call.Common().Args
	at := slices.IndexFunc(args, isString)
	found := ClientCall{Call: call}
	if call.Common().Signature().Results().Len() == 1 {
		reply, isBoxed := args[at+2].(*ssa.MakeInterface) // after the name and the request
		if isBoxed {
			found.Reply = reply.X.Type()
		}
	} else if results := fn.Signature.Results(); p.inGeneratedFile(fn) && results.Len() > 0 {
		found.Reply = ReceivedType(results.At(0).Type())
	}
	if !is[*ssa.Const](args[at]) && p.relays(fn) {
		found.Relayed = true
		return []ClientCall{found}
	}
	names := p.traceNames(args[at])
	if names.lost || names.open || len(names.sources) == 0 {
		return []ClientCall{found}
	}
	var calls []ClientCall
	for _, source := range names.sources {
		found.Method, _ = constantString(source)
		calls = append(calls, found)
	}
	return calls
}

func isString(v ssa.Value) bool { return types.Identical(v.Type(), types.Typ[types.String]) }

// IsConnectionMethod reports whether method has the name and the signature of a connection's Invoke or NewStream.
func (p *Program) IsConnectionMethod(method *types.Func) bool {
	if method.Name() != "Invoke" && method.Name() != "NewStream" || p.SSA.ImportedPackage(GRPCPath) == nil {
		return false
	}
	want, _, _ := types.LookupFieldOrMethod(p.GRPCType("ClientConnInterface"), false, nil, method.Name())
	return types.Identical(method.Type(), want.Type())
}

// relays reports whether fn is, or is inside, a function through which other code's calls pass.
func (p *Program) relays(fn *ssa.Function) bool {
	return fn != nil && (p.isRelay(fn) || p.relays(fn.Parent()))
}

func (p *Program) isRelay(fn *ssa.Function) bool {
	method, isNamed := fn.Object().(*types.Func)
	if isNamed && p.IsConnectionMethod(method) {
		return true
	}
	kinds := []string{UnaryClientInterceptor, StreamClientInterceptor, "UnaryInvoker", "Streamer"}
	return slices.ContainsFunc(kinds, func(kind string) bool {
		return types.Identical(fn.Signature, p.GRPCType(kind).Underlying())
	})
}

// isPlumbing reports whether fn is part of gRPC's or rebuf's own implementation, which the analysis has models of.
func (p *Program) isPlumbing(fn *ssa.Function) bool {
	pkg := PackageOf(fn)
	return pkg != nil && p.isPlumbingPackage(pkg) && !p.inGeneratedFile(fn)
}

func (p *Program) isPlumbingPackage(pkg *types.Package) bool {
	path := pkg.Path()
	return path == GRPCPath || strings.HasPrefix(path, GRPCPath+"/internal") ||
		p.rebuf[pkg] && strings.HasPrefix(path, RebufPath)
}

// ClientInterceptors returns the functions that are used as values and have the signature of a kind of client
// interceptor. That finds them also where another module chains them. It leaves out gRPC's and rebuf's own.
func (p *Program) ClientInterceptors(kind string) []*ssa.Function {
	return slices.DeleteFunc(slices.Clone(p.Guess(p.GRPCType(kind)).Functions), p.isPlumbing)
}

// InterceptorsOn returns the interceptors that are given to every connection that conn may be.
func (p *Program) InterceptorsOn(conn ssa.Value) []*ssa.Function {
	dials := p.trace(func(v ssa.Value) bool {
		return callOf(v) != nil && slices.Contains(dialers, calleeOf(callOf(v)))
	}, conn)
	if dials.lost || dials.open {
		return nil
	}
	var common []*ssa.Function
	for i, dial := range dials.sources {
		args := callOf(dial).Call.Args
		given := p.interceptorsIn(args[len(args)-1])
		if i == 0 {
			common = given
		}
		common = slices.DeleteFunc(slices.Clone(common), func(fn *ssa.Function) bool { return !slices.Contains(given, fn) })
	}
	return common
}

var dialers = []string{GRPCPath + ".NewClient", GRPCPath + ".Dial", GRPCPath + ".DialContext"}

// interceptorsIn returns the interceptors that can be found in a list of dial options.
func (p *Program) interceptorsIn(options ssa.Value) []*ssa.Function {
	var interceptors []*ssa.Function
	isOption := func(v ssa.Value) bool {
		return callOf(v) != nil && callOf(v).Call.StaticCallee() != nil && p.isPlumbing(callOf(v).Call.StaticCallee())
	}
	for _, option := range p.trace(isOption, options).sources {
		if !strings.HasSuffix(calleeOf(option), "Interceptor") {
			continue
		}
		for _, source := range p.trace(isFunction, callOf(option).Call.Args[0]).sources {
			if closure, isClosure := source.(*ssa.MakeClosure); isClosure {
				source = closure.Fn
			}
			interceptors = append(interceptors, source.(*ssa.Function))
		}
	}
	return interceptors
}

// ClientStatsHandlers returns the stats handlers that the program gives to its connections.
func (p *Program) ClientStatsHandlers() []ssa.Value {
	var handlers []ssa.Value
	for _, call := range p.callsNamed(GRPCPath, GRPCPath+".WithStatsHandler") {
		if !p.isPlumbing(call.Parent()) {
			handlers = append(handlers, call.Common().Args[0])
		}
	}
	return handlers
}

// IsUsed reports whether any function leads to fn. A method counts as reachable once any call has its name, so
// a generated client's methods are linked by the server's calls, and by wrappers that nothing uses.
func (p *Program) IsUsed(fn *ssa.Function) bool {
	seen := map[*ssa.Function]bool{fn: true}
	for queue := []*ssa.Function{fn}; len(queue) > 0; queue = queue[1:] {
		next := queue[0]
		if next.Signature.Recv() == nil || p.Written(next) || p.isValue[next] {
			return true
		}
		for _, call := range p.CallsOf(next) {
			if !seen[call.Parent()] {
				seen[call.Parent()] = true
				queue = append(queue, call.Parent())
			}
		}
	}
	return false
}

// Callers returns the functions that may call fn. It is not complete if gRPC, a package that has no source, or
// code outside the program may call fn too.
func (p *Program) Callers(fn *ssa.Function) (callers []*ssa.Function, complete bool) {
	if len(p.closures[fn]) > 0 && fn.Parent() != nil {
		return []*ssa.Function{fn.Parent()}, true // wherever the closure goes, it starts from there
	}
	complete = !p.isValue[fn] && !p.isExposed(fn)
	for _, call := range p.likelyCalls(fn) {
		method := call.Common().Method
		if method != nil && (method.Pkg() == nil || p.modules[method.Pkg()] == "") {
			complete = false // the standard library calls the methods of its own interfaces
		}
		if !slices.Contains(callers, call.Parent()) {
			callers = append(callers, call.Parent())
		}
	}
	return callers, complete && len(callers) > 0
}

// isExposed reports whether code outside the program can call fn by name.
func (p *Program) isExposed(fn *ssa.Function) bool {
	object := fn.Object()
	if object == nil || !object.Exported() || !p.library[object.Pkg()] || fn.Synthetic != "" {
		return false
	}
	if fn.Signature.Recv() == nil {
		return true
	}
	named, isNamed := types.Unalias(Deref(fn.Signature.Recv().Type())).(*types.Named)
	return isNamed && named.Obj().Exported()
}

// likelyCalls is CallsOf without the calls whose function or interface is known to hold something else.
func (p *Program) likelyCalls(fn *ssa.Function) []ssa.CallInstruction {
	return slices.DeleteFunc(p.CallsOf(fn), func(call ssa.CallInstruction) bool {
		if call.Common().StaticCallee() != nil {
			return false
		}
		callees, targets := p.callees(call.Common())
		return !targets.Guessed && !slices.Contains(callees, fn)
	})
}
