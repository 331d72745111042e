package interp

import (
	"go/types"
	"slices"
	"strings"

	"golang.org/x/tools/go/ssa"

	"github.com/rebuf/rebuf/cmd/rebufvet/internal/contract"
	"github.com/rebuf/rebuf/cmd/rebufvet/internal/program"
)

// isCalledBack reports whether code with a contract would use r by calling it: a function,
// a reader or a writer that the analysis can follow.
func (m *machine) isCalledBack(r ref) bool {
	switch {
	case r.is(closure), r.is(model), r.kind == functionRef:
		return true
	case r.dynamic != nil:
		// Another module's reader or writer may make a scoped call, with a context that it holds.
		isFollowed := m.Program.OwnsType(r.dynamic) || m.relevantTypes[r.dynamic]
		return isFollowed && len(m.ioMethods(r.dynamic)) > 0
	case r.isForeign() && r.origin != nil:
		return types.IsInterface(r.origin.Type()) && len(m.ioMethods(r.origin.Type())) > 0
	}
	return false
}

// ioMethods returns t's Write and Read, of those that have package io's signatures.
func (m *machine) ioMethods(t types.Type) []*types.Func {
	var methods []*types.Func
	for _, name := range []string{"Write", "Read"} {
		method := methodNamed(t, name)
		if method != nil && m.Contracts.Standard(name, method.Signature()) != nil {
			methods = append(methods, method)
		}
	}
	return methods
}

// useArguments reads all that the pinned arguments lead to, and calls what the program has put in them.
func (m *machine) useArguments(st *state, c *call) []*state {
	ends := m.callSelfMethods(st, c, methodsCalledBy(c.signature))
	ends = m.then(ends, func(st *state) []*state { return m.callReadersAndWriters(st, c) })
	return m.then(ends, func(st *state) []*state { return m.callCallbacks(st, c) })
}

// A callback is a function or an interface among a call's arguments.
type callback struct {
	value *value
	typ   types.Type
	// nested means that it is inside an argument, as an option is, where the function may well have no use for it.
	nested bool
}

// callCallbacks calls the functions and the methods of the interfaces in the pinned arguments, with what the arguments hold.
func (m *machine) callCallbacks(st *state, c *call) []*state {
	isWhole := len(st.top().pinned.parts) == len(c.args) // otherwise only a source is pinned
	if !isWhole || len(m.callbacksIn(st, c)) == 0 || !m.reach(st, st.top().pinned, nil).matters() {
		return []*state{st}
	}
	return m.repeat(st, func(st *state) []*state {
		return alternatives(m, st, m.callbacksIn(st, c), func(st *state, found callback) []*state {
			defer m.guess(found.nested)()
			if signature, isFunction := found.typ.Underlying().(*types.Signature); isFunction {
				return m.callWithData(st, c, signature, found.value, callFirst)
			}
			return alternatives(m, st, methodsTakingData(found.typ), func(st *state, method *types.Func) []*state {
				return m.callOwnImplementations(st, c, found, method)
			})
		})
	})
}

// callbacksIn returns the callbacks that can be given borrowed memory.
func (m *machine) callbacksIn(st *state, c *call) []callback {
	// Another module cannot call what is in the fields of the user's types.
	isCalleeOwn := c.signature.Params().Len() > 0 && m.Program.Owns(c.signature.Params().At(0).Pkg())
	isHidden := func(t types.Type) bool { return !isCalleeOwn && m.isOwnNamed(t) }
	var callbacks []callback
	search := func(v *value, t types.Type, nested bool) {
		eachPart(v, t, "", func(part *value, t types.Type, path string) bool {
			signature, isFunction := t.Underlying().(*types.Signature)
			if isFunction && takesData(signature) || len(methodsTakingData(t)) > 0 {
				found := callback{part, t, nested || path != ""}
				if found.nested {
					found.value = refer(without(part.refs, isUnset)...)
				}
				if len(found.value.refs) > 0 && !found.value.isNil() {
					callbacks = append(callbacks, found)
				}
			}
			return !isHidden(t)
		})
	}
	for i, arg := range st.top().pinned.parts {
		if parameter := c.parameter(i); parameter != nil {
			search(arg, parameter.Type(), false)
		}
	}
	isOpaque := func(r ref) bool {
		return r.is(closure) || isHidden(r.dynamic) || r.name != nil && isHidden(r.name.typ)
	}
	for _, r := range m.reach(st, st.top().pinned, isOpaque).objects {
		if r.name.typ != nil && r.path == "" {
			search(st.heap[r.name].content, r.name.typ, true)
		}
	}
	return callbacks
}

// isUnset reports whether r is nil, or only stands for what code that was not followed may have put in a field.
func isUnset(r ref) bool {
	return r.dynamic == nil && r.origin == nil && r.isUntracked() && r.kind != outsideRef
}

// isOwnNamed reports whether t, which may be nil, is a type that the user declares, or a pointer to one.
func (m *machine) isOwnNamed(t types.Type) bool {
	if t == nil {
		return false
	}
	_, isNamed := types.Unalias(program.Deref(t)).(*types.Named)
	return isNamed && m.Program.OwnsType(t)
}

// eachPart visits v, which is a t at the given path, and then the parts of each value for which visit returns true.
func eachPart(v *value, t types.Type, path string, visit func(part *value, t types.Type, path string) bool) {
	parts, _ := partsOf(t)
	if !visit(v, t, path) {
		return
	}
	for i := range min(len(parts), len(v.parts)) {
		step := fieldStep(i)
		if _, isArray := t.Underlying().(*types.Array); isArray {
			step = elementStep
		}
		eachPart(v.parts[i], parts[i], path+step, visit)
	}
}

func takesData(signature *types.Signature) bool { return mayLeadToLoan(signature.Params()) }

// methodsTakingData returns the methods of t, if it is an interface, that can be given borrowed memory.
func methodsTakingData(t types.Type) []*types.Func {
	methods, isInterface := t.Underlying().(*types.Interface)
	if !isInterface || isContext(t) {
		return nil
	}
	return without(slices.Collect(methods.Methods()), func(method *types.Func) bool {
		params := method.Signature().Params()
		// callReadersAndWriters knows which bytes a Read or a Write is given.
		isIO := (method.Name() == "Read" || method.Name() == "Write") && params.Len() == 1 && isBytes(params.At(0).Type())
		return isIO && method.Signature().Results().Len() == 2 || !takesData(method.Signature())
	})
}

// callOwnImplementations calls a method on each of the user's types that an interface may hold. The contract covers the rest.
func (m *machine) callOwnImplementations(st *state, c *call, found callback, method *types.Func) []*state {
	return alternatives(m, st, found.value.refs, func(st *state, r ref) []*state {
		targets := &program.Targets{Types: []types.Type{r.dynamic}}
		if r.dynamic == nil && r.isForeign() {
			targets = m.targetsOf(r, found.typ)
		}
		own := without(targets.Types, func(t types.Type) bool { return t == nil || !hasType(t, found.typ) || !m.mayRunOwnCode(t) })
		defer m.guess(targets.Guessed)()
		return alternatives(m, st, own, func(st *state, t types.Type) []*state {
			receiver := m.unboxed(st, c.site, r, t)
			return m.callWithData(st, c, method.Signature(), receiver, func(m *machine, st *state, inner *call) []*state {
				return m.callMethod(st, inner, t, inner.args[0], method)
			})
		})
	})
}

// mayRunOwnCode reports whether t is the user's, or is an adapter that makes a function of the user's a method.
func (m *machine) mayRunOwnCode(t types.Type) bool { return m.Program.OwnsType(t) || isFunctionType(t) }

// callWithData makes one call of a callback, if the pinned arguments have anything for it that matters.
func (m *machine) callWithData(st *state, c *call, signature *types.Signature, callee *value, run behaviour) []*state {
	inner := &call{site: c.site, signature: signature, args: []*value{callee}, index: c.index + 1}
	for parameter := range signature.Params().Variables() {
		inner.args = append(inner.args, m.passedOn(st, c, parameter))
	}
	if !m.reach(st, tuple(inner.args[1:]...), nil).matters() {
		return nil
	}
	return m.doubtErrors(c, signature, run(m, st, inner))
}

func isFunctionParameter(parameter *types.Var) bool {
	if parameter == nil {
		return false
	}
	_, isFunction := parameter.Type().Underlying().(*types.Signature)
	return isFunction
}

// passedOn returns what code with a contract may give a callback for a parameter. If the pinned arguments have a list
// of such values, that is an element or an argument of that type, as in a search. Otherwise it is anything in them.
func (m *machine) passedOn(st *state, c *call, to *types.Var) *value {
	t := to.Type()
	var listed, alike *value
	var data []*value
	for i, arg := range st.top().pinned.parts {
		parameter := c.parameter(i)
		if isFunctionParameter(parameter) {
			continue
		}
		data = append(data, arg)
		if parameter == nil {
			continue
		}
		if types.Identical(parameter.Type(), t) {
			alike = join(alike, arg)
		}
		if list, isList := parameter.Type().Underlying().(*types.Slice); isList && types.Identical(list.Elem(), t) {
			listed = join(listed, m.load(st, c.site, elements(arg), t))
		}
	}
	switch {
	case listed != nil, isContext(t) && alike != nil:
		return join(listed, alike)
	case !mayLeadToLoan(t) || !m.reach(st, tuple(data...), nil).matters():
		return m.unknown(t, unseenRef)
	}
	// Each parameter has a holder of its own, since making one again would take the name from the last.
	id := identity{site: c.site, role: wrapper, of: m.canon(t), index: int(to.Pos())}
	return spread(t, m.allocate(st, m.name(id, nil), tuple(data...).flat()).refs[0])
}

// doubtErrors covers the errors that callbacks have returned, which code with a contract may return in turn.
func (m *machine) doubtErrors(c *call, callback *types.Signature, ends []*state) []*state {
	n := callback.Results().Len()
	if n == 0 || !types.Identical(callback.Results().At(n-1).Type(), errorType) {
		return ends
	}
	for _, end := range ends {
		err := end.result
		if n > 1 {
			err = err.part(n - 1)
		}
		m.doubtError(end, c, err, "it is in a callback's error, which a function with a contract may return or keep")
	}
	return ends
}

// doubtError stops following an error, if it leads to a loan or may come to.
func (m *machine) doubtError(st *state, c *call, err *value, doubt string) {
	if m.reach(st, err, nil).hasAny() {
		m.escape(st, c.site, err, share{doubt: doubt})
	}
}

// methodsCalledBy returns the methods that any value may have called, and those of a function's interface parameters, such as sort.Interface.
func methodsCalledBy(signature *types.Signature) []string {
	names := contract.SelfMethods
	for parameter := range signature.Params().Variables() {
		methods, ok := parameter.Type().Underlying().(*types.Interface)
		if !ok || isContext(parameter.Type()) {
			continue
		}
		for method := range methods.Methods() {
			if method.Name() != "Read" && method.Name() != "Write" { // callReadersAndWriters has those
				names = with(names, method.Name())
			}
		}
	}
	return names
}

// callSelfMethods calls the named methods on the values of the user's types that hold a loan or a scope.
// They could keep the loan, or make a call that borrows from the scope.
func (m *machine) callSelfMethods(st *state, c *call, names []string) []*state {
	ends := []*state{st}
	for _, holder := range m.ownHolders(st) {
		for _, name := range names {
			fn := m.Program.MethodOf(holder.dynamic, nil, name)
			if fn == nil || !m.Program.Declares(fn) || m.isActive(fn) {
				continue
			}
			if !holder.hasLoan && !m.relevant[fn] {
				continue
			}
			ends = m.then(ends, func(st *state) []*state {
				receiver := refer(ref{kind: objectRef, name: holder.name, path: holder.path, expiry: holder.expiry})
				if !holder.isAddress {
					receiver = m.unboxed(st, c.site, holder.ref, holder.dynamic)
				}
				args := []*value{receiver}
				for parameter := range fn.Signature.Params().Variables() {
					args = append(args, m.unknown(parameter.Type(), unseenRef))
				}
				return append(m.doubtErrors(c, fn.Signature, m.callFunction(st.clone(), c.with(args...), fn, nil)), st)
			})
		}
	}
	return ends
}

// An ownHolder is a value of one of the user's types that leads to a loan or a scope.
type ownHolder struct {
	ref
	isAddress bool // the ref is the address of the value, and not an interface that has it
	hasLoan   bool
}

// ownHolders returns those in the pinned arguments. Reflection also finds one that is a field or an element.
func (m *machine) ownHolders(st *state) []ownHolder {
	var holders []ownHolder
	add := func(holder ownHolder, v *value) {
		held := m.reach(st, v, nil)
		holder.hasLoan = len(held.lent) > 0
		if holder.hasLoan || held.hasScope {
			holders = with(holders, holder)
		}
	}
	m.reach(st, st.top().pinned, func(r ref) bool {
		if m.isOwn(r) {
			add(ownHolder{ref: r}, refer(r))
		}
		content := st.heap[r.name].content
		if r.kind != objectRef || r.name.typ == nil || content == nil {
			return r.is(closure)
		}
		eachPart(content, r.name.typ, "", func(part *value, t types.Type, path string) bool {
			_, isNamed := types.Unalias(t).(*types.Named)
			isInInterface := path == r.path && r.dynamic != nil
			if isNamed && !isInInterface && strings.HasPrefix(path, r.path) && m.Program.OwnsType(t) {
				address := ref{kind: objectRef, name: r.name, path: path, expiry: r.expiry, dynamic: m.canon(types.NewPointer(t))}
				add(ownHolder{ref: address, isAddress: true}, part)
			}
			return true
		})
		return false
	})
	return holders
}

func (m *machine) callReadersAndWriters(st *state, c *call) []*state {
	found := m.readArguments(st, c)
	if len(found.stopped) == 0 || !m.reach(st, st.top().pinned, nil).hasAny() {
		return []*state{st}
	}
	return m.repeat(st, func(st *state) []*state {
		// Package io's wrappers pass a caller's bytes straight on.
		passed := m.unknown(types.NewSlice(types.Typ[types.Byte]), plainRef)
		for _, arg := range st.top().pinned.parts {
			passed = join(passed, refer(without(arg.refs, func(r ref) bool { return !r.bytes && !r.isBuilt() || r.dynamic != nil })...))
		}
		// A receiver may write what it holds without a copy, as net.Buffers does.
		if c.signature.Recv() != nil {
			passed = join(passed, m.bytesIn(st, st.pinned(0)))
		}
		return alternatives(m, st, m.readArguments(st, c).stopped, func(st *state, r ref) []*state {
			return m.callBack(st, c, r, passed)
		})
	})
}

// bytesIn returns the borrowed bytes that v leads to, short of those in its readers and writers.
func (m *machine) bytesIn(st *state, v *value) *value {
	return refer(m.reach(st, v, m.isCalledBack).lent...).mapRefs(func(r ref) ref {
		r.bytes, r.dynamic = r.kind == lentRef, nil
		return r
	})
}

// callBack calls a function, a reader or a writer as code with a contract might.
func (m *machine) callBack(st *state, c *call, r ref, bytes *value) []*state {
	t := r.dynamic
	if r.isForeign() && t == nil {
		t = r.origin.Type()
	}
	inner := &call{site: c.site, args: []*value{refer(r)}, index: c.index + 1}
	if fn := functionOf(r); fn != nil || r.is(model) {
		if fn == nil {
			return m.skip(st, c.with(refer(r)), "a function that is given the handler")
		}
		inner.signature = fn.Signature
		for parameter := range fn.Signature.Params().Variables() {
			arg := m.unknown(parameter.Type(), unseenRef)
			if isBytes(parameter.Type()) {
				arg = bytes
			}
			inner.args = append(inner.args, arg)
		}
		return m.doubtErrors(c, inner.signature, callFirst(m, st, inner))
	}
	return alternatives(m, st, m.ioMethods(t), func(st *state, method *types.Func) []*state {
		inner.signature = method.Signature()
		given := bytes
		if method.Name() == "Read" && !c.fills {
			given = private
		}
		return m.doubtErrors(c, inner.signature, m.invoke(st, inner.with(refer(r), given), t, method))
	})
}

func functionOf(r ref) *ssa.Function {
	if r.kind == functionRef {
		return r.origin.(*ssa.Function)
	}
	if r.is(closure) {
		return r.name.fn
	}
	return nil
}
