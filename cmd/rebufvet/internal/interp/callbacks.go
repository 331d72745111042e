package interp

import (
	"go/types"
	"slices"
	"strings"

	"golang.org/x/tools/go/ssa"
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
	return m.then(m.callFormatters(st, c), func(st *state) []*state { return m.callReadersAndWriters(st, c) })
}

// formatters names the methods through which a value prints or encodes itself.
var formatters = []string{
	"String", "GoString", "Error", "Format", "LogValue", "MarshalJSON", "MarshalText", "MarshalBinary",
	"MarshalLogObject", "MarshalLogArray", "Value",
}

// callFormatters calls those of the user's types that hold a loan. They could keep it.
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
		for _, name := range formatters {
			fn := m.Program.MethodOf(holder.dynamic, nil, name)
			if fn == nil || !m.Program.Declares(fn) || m.isActive(fn) {
				continue
			}
			ends = m.then(ends, func(st *state) []*state {
				args := []*value{m.unboxed(st, c.site, holder, holder.dynamic)}
				for parameter := range fn.Signature.Params().Variables() {
					args = append(args, m.unknown(parameter.Type(), unseenRef))
				}
				return append(m.callFunction(st.clone(), c.with(args...), fn, nil), st)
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
		return callFirst(m, st, inner)
	}
	return alternatives(m, st, m.ioMethods(t), func(st *state, method *types.Func) []*state {
		inner.signature = method.Signature()
		if method.Name() == "Read" {
			return m.invoke(st, inner.with(refer(r), private), t, method)
		}
		return m.invoke(st, inner.with(refer(r), bytes), t, method)
	})
}

// callHooks gives the pinned arguments to the user's implementations of an interface that
// code with a contract calls, such as a logger's hooks.
func (m *machine) callHooks(st *state, c *call, hookInterface string) []*state {
	if slices.Contains(m.hooksRunning, hookInterface) {
		return []*state{st}
	}
	if _, known := m.hooks[hookInterface]; !known {
		dot := strings.LastIndex(hookInterface, ".")
		m.hooks[hookInterface] = m.Program.OwnMethods(hookInterface[:dot], hookInterface[dot+1:])
	}
	running := m.hooksRunning
	m.hooksRunning = with(running, hookInterface)
	defer func() { m.hooksRunning = running }()
	defer m.guess(true)()
	return alternatives(m, st, with(m.hooks[hookInterface], nil), func(st *state, hook *ssa.Function) []*state {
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
