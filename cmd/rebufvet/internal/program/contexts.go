package program

import (
	"go/types"
	"iter"
	"slices"

	"golang.org/x/tools/go/ssa"
)

// A ContextFlow says by which routes a context can arrive at some client calls.
//
// A call borrows only if its context carries a scope. So the flow tells the analysis where such a scope can
// come from, and which code it must not skip between there and the call. Like a trace, the flow is followed
// backwards, ignores the order of execution, and may include routes that are never taken.
type ContextFlow struct {
	// Functions are those that the context may pass through.
	Functions map[*ssa.Function]bool
	// Calls are those that may pass the context on, including the client calls themselves.
	Calls map[ssa.Instruction]bool
	// Scopes are the functions in which NewScope may make the context.
	Scopes []*ssa.Function
	// Entries are the calls in which the user's code hands the context to generated code or to a library.
	Entries []ssa.CallInstruction
	// Outside is a function through which code outside the program may supply the context, or nil.
	Outside *ssa.Function

	// FromServer means that gRPC may supply the context to a server's interceptor, for any method.
	FromServer bool
	// FromCall means that it may be the context of any client call, which gRPC shows to interceptors, credentials
	// and stats handlers, and returns from a stream's Context method. Such a flow is also Lost.
	FromCall bool
	// ScopedInRelay means that one of Scopes is a client interceptor, so the callers need no scope of their own.
	ScopedInRelay bool
	// Stored means that the context may be loaded from a field, a package variable or a container.
	Stored bool
	// Lost means that a route could not be followed, so the context may come from anywhere.
	Lost bool
}

const newScope = "(*" + RebufPath + ".Recycler).NewScope"

// A contextTrace builds a ContextFlow. It follows contexts, and streams for the sake of their Context method.
type contextTrace struct {
	ContextFlow
	p       *Program
	queue   []contextStep
	visited map[contextStep]bool
	// isPassedOn means that the calls being followed only pass on a call that started elsewhere.
	isPassedOn bool
}

type contextStep struct {
	value ssa.Value
	// isResult means that the trace came to this function through a call's result. It has followed that call's
	// arguments already, and so need not follow the parameters to every other caller.
	isResult bool
}

// ContextFlow returns the routes by which a context can arrive at the calls.
func (p *Program) ContextFlow(calls []ClientCall) *ContextFlow {
	t := &contextTrace{p: p, visited: map[contextStep]bool{}}
	t.Functions, t.Calls = map[*ssa.Function]bool{}, map[ssa.Instruction]bool{}
	for _, call := range calls {
		if !call.Relayed {
			t.addCall(call.Call, nil)
		}
	}
	// A value is visited only once, so the calls that make the most of it go first.
	t.followCalls(calls, false)
	t.followCalls(calls, true)
	t.Lost = t.Lost || t.FromCall
	if t.Lost {
		for _, call := range p.callsNamed(RebufPath, newScope) {
			t.addScope(call.Parent())
		}
	}
	// A run that starts in an interceptor does not know where that passes the call on to.
	for _, call := range calls {
		t.Calls[call.Call] = true
	}
	return &t.ContextFlow
}

// followCalls follows the contexts of the calls that pass another on, or else of those that do not.
func (t *contextTrace) followCalls(calls []ClientCall, isPassedOn bool) {
	t.isPassedOn = isPassedOn
	for _, call := range calls {
		if call.passesOn() == isPassedOn {
			t.addContexts(call.Call.Common().Args, false)
		}
	}
	for ; len(t.queue) > 0; t.queue = t.queue[1:] {
		t.follow(t.queue[0])
	}
}

func (t *contextTrace) add(v ssa.Value, isResult bool) {
	step := contextStep{v, isResult}
	if !t.visited[step] {
		t.visited[step] = true
		t.queue = append(t.queue, step)
	}
}

// addContexts follows the contexts and streams among values, and reports whether there were any.
func (t *contextTrace) addContexts(values []ssa.Value, isResult bool) bool {
	found := false
	for _, v := range values {
		if carriesContext(v.Type()) {
			t.add(v, isResult)
			found = true
		}
	}
	return found
}

// addCall notes that a call passes the context to callee, which is nil for gRPC itself.
func (t *contextTrace) addCall(call ssa.CallInstruction, callee *ssa.Function) {
	t.Calls[call], t.Functions[call.Parent()] = true, true
	isEntry := t.p.Written(call.Parent()) && (callee == nil || !t.p.Written(callee) && !t.p.Declares(callee))
	if isEntry && !slices.Contains(t.Entries, call) {
		t.Entries = append(t.Entries, call)
	}
}

func (t *contextTrace) addScope(fn *ssa.Function) {
	t.Functions[fn] = true
	if !t.p.isPlumbing(fn) && !slices.Contains(t.Scopes, fn) {
		t.Scopes = append(t.Scopes, fn)
		t.ScopedInRelay = t.ScopedInRelay || t.p.relays(fn)
	}
}

// follow lets an ordinary trace take a value through variables and containers, up to the next parameter, call
// or new value.
func (t *contextTrace) follow(step contextStep) {
	_, isStruct := step.value.Type().Underlying().(*types.Struct)
	if isStruct && !is[*ssa.Parameter](step.value) {
		t.followFields(step.value)
		return
	}
	isStored := false
	found := t.p.trace(func(v ssa.Value) bool {
		if v.Parent() != nil {
			t.Functions[v.Parent()] = true
		}
		isStored = isStored || isFromMemory(v)
		return is[*ssa.Parameter](v) || is[*ssa.MakeInterface](v) || is[*ssa.Alloc](v) || callOf(v) != nil
	}, step.value)
	t.Stored, t.Lost = t.Stored || isStored, t.Lost || found.lost
	for _, source := range found.sources {
		// Memory may have been written during any call, not only the one whose result is being followed.
		isResult := step.isResult && !isStored && source.Parent() == step.value.Parent()
		switch {
		case source != step.value || isResult != step.isResult:
			t.add(source, isResult)
		case callOf(source) != nil:
			t.followResult(source, isResult)
		case !is[*ssa.Parameter](source):
			t.followFields(source)
		case !isResult || !carriesContext(source.Type()):
			t.followParameter(source.(*ssa.Parameter))
		}
	}
}

func (t *contextTrace) followParameter(parameter *ssa.Parameter) {
	fn := parameter.Parent()
	switch {
	case t.p.isPlumbing(fn):
		t.FromServer = true
		return
	case t.p.IsHandler(fn):
		return // gRPC calls it, with the context of a call that a run serves
	case t.p.isRelay(fn):
		// A run makes the call that is passed on. But an interceptor may add one of its own to any method's.
		t.FromCall = t.FromCall || !t.isPassedOn
		return
	}
	t.FromCall = t.FromCall || isCallHook(fn)
	t.Lost = t.Lost || slices.Contains(t.p.sealedCallbacks(), fn) || t.p.mayBeReflected(fn)
	isServed := slices.ContainsFunc(t.p.Methods, func(method *Method) bool { return method.Func == fn })
	if t.Outside == nil && t.p.isExposed(fn) && !isServed {
		t.Outside = fn
	}
	i := slices.Index(fn.Params, parameter)
	for _, call := range t.p.likelyCalls(fn) {
		args := arguments(call.Common())
		switch {
		case t.p.isPlumbing(call.Parent()):
			t.FromServer = true
		case i < len(args):
			t.addCall(call, fn)
			t.add(args[i], false)
		}
	}
}

// followResult follows a context that a call returns.
func (t *contextTrace) followResult(result ssa.Value, isResult bool) {
	call := callOf(result)
	common := call.Common()
	if is[*ssa.Builtin](common.Value) {
		for _, arg := range common.Args {
			t.add(arg, isResult)
		}
		return
	}
	if CalleeName(common) == newScope {
		t.addScope(call.Parent())
		return // the new scope is the one that lends, whatever it is nested in
	}
	if !carriesContext(result.Type()) {
		t.Lost = true // such as a list of contexts, or one that is returned as an any
		return
	}
	if isClientStreamContext(common) && !t.isPassedOn {
		t.FromCall = true
	}
	isGivenContext := t.addContexts(arguments(common), isResult)
	callees, targets := t.p.callees(common)
	if targets.Guessed {
		callees = slices.Clone(targets.Functions)
		for _, receiver := range targets.Types {
			callees = append(callees, t.p.MethodOf(receiver, common.Method.Pkg(), common.Method.Name()))
		}
	}
	for _, callee := range callees {
		// Another module's function is taken to return a context that is derived from the one that it is given.
		isDerived := isGivenContext && callee != nil && !t.p.Owns(PackageOf(callee)) && !callsNewScope(callee)
		switch {
		case callee == nil, isDerived, t.p.isPlumbing(callee):
		case callee.Blocks == nil:
			t.followPackage(PackageOf(callee), call.Parent())
		default:
			t.followReturns(callee, resultIndex(result))
		}
	}
}

func isClientStreamContext(call *ssa.CallCommon) bool {
	return call.IsInvoke() && call.Method.Name() == "Context" && hasMethod(call.Value.Type(), "CloseSend")
}

func (t *contextTrace) followReturns(fn *ssa.Function, i int) {
	pkg := PackageOf(fn)
	if pkg != nil && pkg.Path() == "context" {
		return // Background and TODO
	}
	for _, block := range fn.Blocks {
		exit, isReturn := block.Instrs[len(block.Instrs)-1].(*ssa.Return)
		if isReturn {
			t.add(exit.Results[i], true)
		}
	}
}

// followPackage follows a context that reader gets from a package with no source, as from an HTTP request.
// It may be any that the package was given, except that an HTTP handler does not get an outgoing request's.
func (t *contextTrace) followPackage(pkg *types.Package, reader *ssa.Function) {
	// A callback may supply it, as an HTTP server's ConnContext does.
	for _, fn := range t.p.sealedCallbacks() {
		results := fn.Signature.Results()
		if results.Len() == 1 && hasContext(results) {
			t.Stored = true
			t.followReturns(fn, 0)
		}
	}
	for _, fn := range t.p.Functions {
		if fn.Blocks != nil || PackageOf(fn) != pkg {
			continue
		}
		for _, call := range t.p.callers[fn] {
			isOutgoing := pkg.Path() == "net/http" && !mayServeHTTP(call.Parent())
			if isOutgoing && hasResponseWriter(reader.Signature.Params()) {
				continue
			}
			if t.addContexts(call.Common().Args, false) {
				t.Calls[call] = true
			}
		}
	}
}

// mayServeHTTP reports whether a request that fn makes may get to a handler: fn calls one, or sends no request itself.
func mayServeHTTP(fn *ssa.Function) bool {
	sends := false
	for call := range callsIn(fn) {
		if hasResponseWriter(call.Signature().Params()) {
			return true
		}
		results := call.Signature().Results()
		sends = sends || results.Len() > 0 && IsNamed(Deref(results.At(0).Type()), "net/http", "Response")
	}
	return !sends
}

func hasResponseWriter(parameters *types.Tuple) bool {
	return slices.ContainsFunc(slices.Collect(parameters.Variables()), func(parameter *types.Var) bool {
		return IsNamed(parameter.Type(), "net/http", "ResponseWriter")
	})
}

// followFields follows the contexts and streams inside a value of the program's own making, which wraps them.
func (t *contextTrace) followFields(wrapper ssa.Value) {
	made := wrapper.Type()
	if boxed, isBoxed := wrapper.(*ssa.MakeInterface); isBoxed {
		made = boxed.X.Type()
	}
	fields, isStruct := Deref(made).Underlying().(*types.Struct)
	if !isStruct {
		t.Lost = t.Lost || !is[*ssa.MakeInterface](wrapper)
		return
	}
	wraps := func(field *types.Var) bool { return carriesContext(field.Type()) }
	if hasMethod(made, "Deadline") && !slices.ContainsFunc(slices.Collect(fields.Fields()), wraps) {
		t.Lost = true // a context of this type may get its values from anywhere
	}
	for field := range fields.Fields() {
		if !carriesContext(field.Type()) || t.p.isPlumbingPackage(field.Pkg()) {
			continue
		}
		t.Stored, t.Lost = true, t.Lost || t.p.untracked[field.Origin()] && types.IsInterface(field.Type())
		t.addContexts(t.p.stores[field.Origin()], false)
	}
}

func callsNewScope(fn *ssa.Function) bool {
	for call := range callsIn(fn) {
		if call.StaticCallee() != nil && call.StaticCallee().Name() == "NewScope" {
			return true
		}
	}
	return false
}

func callsIn(fn *ssa.Function) iter.Seq[*ssa.CallCommon] {
	return func(yield func(*ssa.CallCommon) bool) {
		for _, block := range fn.Blocks {
			for _, instr := range block.Instrs {
				call, isCall := instr.(ssa.CallInstruction)
				if isCall && !yield(call.Common()) {
					return
				}
			}
		}
	}
}

// carriesContext reports whether t is a context or a gRPC stream.
func carriesContext(t types.Type) bool {
	isStream := hasMethod(t, "RecvMsg") || types.IsInterface(t) && (hasMethod(t, "Send") || hasMethod(t, "Recv"))
	return hasMethod(t, "Deadline") && hasMethod(t, "Value") || isStream && hasMethod(t, "Context")
}

func hasMethod(t types.Type, name string) bool {
	object, _, _ := types.LookupFieldOrMethod(t, false, nil, name)
	return object != nil
}

// isFromMemory reports whether v is loaded from anything but a local variable.
func isFromMemory(v ssa.Value) bool {
	switch v := v.(type) {
	case *ssa.UnOp:
		return !is[*ssa.Alloc](v.X) && !is[*ssa.FreeVar](v.X)
	case *ssa.Extract:
		return !is[*ssa.Call](v.Tuple) && !is[*ssa.TypeAssert](v.Tuple)
	}
	return is[*ssa.Field](v) || is[*ssa.Lookup](v)
}

// callOf returns the call that v is a result of, or nil.
func callOf(v ssa.Value) *ssa.Call {
	if part, isPart := v.(*ssa.Extract); isPart {
		v = part.Tuple
	}
	call, _ := v.(*ssa.Call)
	return call
}

func resultIndex(result ssa.Value) int {
	if part, isPart := result.(*ssa.Extract); isPart {
		return part.Index
	}
	return 0
}
