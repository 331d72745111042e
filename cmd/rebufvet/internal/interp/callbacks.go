package interp

import (
	"go/types"
	"slices"
	"strings"

	"golang.org/x/tools/go/ssa"

	"github.com/rebuf/rebuf/cmd/rebufvet/internal/contract"
)

// isCalledBack reports whether code with a contract would use r by calling it: a function,
// a reader or a writer that the analysis can follow.
func (m *machine) isCalledBack(r ref) bool {
	switch {
	case r.is(closure), r.is(model), r.kind == functionRef:
		return true
	case r.dynamic != nil:
		return m.Program.OwnsType(r.dynamic) && len(m.ioMethods(r.dynamic)) > 0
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

// useArguments reads all that the pinned arguments lead to, and calls their functions, readers and writers.
func (m *machine) useArguments(st *state, c *call) []*state {
	ends := m.then(m.callFormatters(st, c), func(st *state) []*state { return m.callReadersAndWriters(st, c) })
	return m.then(ends, func(st *state) []*state { return m.callFunctionArguments(st, c) })
}

// callFunctionArguments calls the functions among the pinned arguments, with what the other arguments hold.
func (m *machine) callFunctionArguments(st *state, c *call) []*state {
	if len(st.top().pinned.parts) != len(c.args) {
		return []*state{st} // only a source is pinned
	}
	ends := []*state{st}
	for i := range c.args {
		if !isFunctionParameter(c.parameter(i)) || c.args[i].isNil() {
			continue
		}
		ends = m.then(ends, func(st *state) []*state {
			return m.repeat(st, func(st *state) []*state {
				inner := c.callback(i)
				inner.args, inner.index = []*value{st.pinned(i)}, c.index+1
				for parameter := range inner.signature.Params().Variables() {
					inner.args = append(inner.args, m.passedOn(st, c, parameter.Type()))
				}
				if !m.reach(st, tuple(inner.args[1:]...), nil).matters() {
					return nil // callReadersAndWriters has made such a call
				}
				return m.doubtErrors(c, inner.signature, callFirst(m, st, inner))
			})
		})
	}
	return ends
}

func isFunctionParameter(parameter *types.Var) bool {
	if parameter == nil {
		return false
	}
	_, isFunction := parameter.Type().Underlying().(*types.Signature)
	return isFunction
}

// passedOn returns what code with a contract may give a callback as a t: an element of a pinned
// list of those, or failing that anything in the pinned arguments.
func (m *machine) passedOn(st *state, c *call, t types.Type) *value {
	var listed *value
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
		if list, isList := parameter.Type().Underlying().(*types.Slice); isList && types.Identical(list.Elem(), t) {
			listed = join(listed, m.load(st, c.site, elements(arg), t))
		}
	}
	switch {
	case listed != nil:
		return listed
	case !mayLeadToLoan(t) || !m.reach(st, tuple(data...), nil).matters():
		return m.unknown(t, unseenRef)
	}
	holder := m.allocate(st, m.name(identity{site: c.site, role: wrapper, of: m.canon(t)}, nil), tuple(data...).flat())
	return spread(t, holder.refs[0])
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

// formatters names the methods through which a value prints or encodes itself.
var formatters = []string{
	"String", "GoString", "Error", "Format", "LogValue", "MarshalJSON", "MarshalText", "MarshalBinary",
	"MarshalLogObject", "MarshalLogArray", "Value",
}

// methodsCalledBy returns the formatters, and the methods of a function's interface parameters, such as sort.Interface.
func methodsCalledBy(signature *types.Signature) []string {
	names := formatters
	for parameter := range signature.Params().Variables() {
		methods, ok := parameter.Type().Underlying().(*types.Interface)
		if !ok {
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

// callFormatters calls those methods on the user's types that hold a loan. They could keep it.
func (m *machine) callFormatters(st *state, c *call) []*state {
	var holders []ref
	m.reach(st, st.top().pinned, func(r ref) bool {
		if r.dynamic == nil && r.is(variable) && r.path == "" && r.name.typ != nil {
			r.dynamic = m.canon(types.NewPointer(r.name.typ))
		}
		if m.isOwn(r) && len(m.reach(st, refer(r), nil).lent) > 0 {
			holders = with(holders, r)
		}
		return r.is(closure)
	})
	ends := []*state{st}
	for _, holder := range holders {
		for _, name := range methodsCalledBy(c.signature) {
			fn := m.Program.MethodOf(holder.dynamic, nil, name)
			if fn == nil || !m.Program.Declares(fn) || m.isActive(fn) {
				continue
			}
			ends = m.then(ends, func(st *state) []*state {
				args := []*value{m.unboxed(st, c.site, holder, holder.dynamic)}
				for parameter := range fn.Signature.Params().Variables() {
					args = append(args, m.unknown(parameter.Type(), unseenRef))
				}
				return append(m.doubtErrors(c, fn.Signature, m.callFunction(st.clone(), c.with(args...), fn, nil)), st)
			})
		}
	}
	return ends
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
		return alternatives(m, st, m.readArguments(st, c).stopped, func(st *state, r ref) []*state {
			return m.callBack(st, c, r, passed)
		})
	})
}

func (m *machine) readArguments(st *state, c *call) *reach {
	found := m.reach(st, st.top().pinned, m.isCalledBack)
	m.readReach(st, c.site, found)
	if found.receives {
		m.reportUnclear(m.event(c.site, "passed on", "a contract cannot say whether the function receives from the stream"))
	}
	// It may have decoded into them.
	var changed []*name
	for _, r := range found.objects {
		o := st.heap[r.name]
		before := o.content.at(r.path)
		if after := before.forgetConstants(); after != before {
			o.content = o.content.withPart([]rune(r.path), after)
			st.heap[r.name], changed = o, with(changed, r.name)
		}
	}
	m.rerunUsers(st, changed...)
	return found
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
		if method.Name() == "Read" {
			given = private
		}
		return m.doubtErrors(c, inner.signature, m.invoke(st, inner.with(refer(r), given), t, method))
	})
}

type hookKey struct {
	hookInterface string
	anyModule     bool
}

// callHooks gives the pinned arguments to the implementations of an interface that code with a
// contract calls, such as a logger's hooks. It leaves out those that the contract vouches for.
func (m *machine) callHooks(st *state, c *call, found *contract.Contract) []*state {
	hookInterface := found.Unless
	if slices.Contains(m.hooksRunning, hookInterface) {
		return []*state{st}
	}
	key := hookKey{hookInterface, found.AnyModule}
	if _, known := m.hooks[key]; !known {
		dot := strings.LastIndex(hookInterface, ".")
		m.hooks[key] = m.Program.HookMethods(hookInterface[:dot], hookInterface[dot+1:], found.AnyModule)
	}
	running := m.hooksRunning
	m.hooksRunning = with(running, hookInterface)
	defer func() { m.hooksRunning = running }()
	defer m.guess(true)()
	return alternatives(m, st, with(m.hooks[key], nil), func(st *state, hook *ssa.Function) []*state {
		if hook == nil {
			return []*state{st}
		}
		holder := m.allocate(st, m.name(identity{site: c.site, role: wrapper, index: 1}, nil), st.top().pinned.flat())
		args := []*value{m.unknown(hook.Signature.Recv().Type(), outsideRef)}
		for parameter := range hook.Signature.Params().Variables() {
			args = append(args, spread(parameter.Type(), holder.refs[0]))
		}
		ends := m.callFunction(st, c.with(args...), hook, nil)
		for _, end := range ends {
			m.escape(end, c.site, end.result, share{doubt: "what " + hook.String() + " returns may be kept"})
		}
		return ends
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
