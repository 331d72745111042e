package interp

import (
	"go/types"
	"slices"

	"golang.org/x/tools/go/ssa"

	"github.com/rebuf/rebuf/cmd/rebufvet/internal/contract"
	"github.com/rebuf/rebuf/cmd/rebufvet/internal/program"
)

// This file follows a contract's unless clauses, to code that the function was given earlier: a logger's cores, a
// database's driver. Which logger has which core is seldom known, so every one in the program is run, in doubt.

type hookKey = contract.Hook

// callHooks gives the pinned arguments to the code that a contract's unless clauses name.
func (m *machine) callHooks(st *state, c *call, found *contract.Contract) []*state {
	ends := []*state{st}
	for _, hook := range found.Unless {
		name := hook.Path + "." + hook.Name
		running := m.hooksRunning
		if slices.Contains(running, name) {
			continue
		}
		m.hooksRunning = with(running, name)
		for _, fn := range m.functionsOf(hook) {
			ends = m.then(ends, func(st *state) []*state {
				after := m.callHook(st.clone(), c, fn)
				if m.surelyCalls(c, fn) {
					after = append(after, m.callKnownHook(st.clone(), c, fn)...)
				}
				for _, end := range after {
					end.result = st.result
				}
				return append(after, st)
			})
		}
		m.hooksRunning = running
	}
	return ends
}

func (m *machine) functionsOf(hook contract.Hook) []*ssa.Function {
	if _, known := m.hooks[hook]; !known {
		all := slices.Concat(m.Program.HookMethods(hook.Path, hook.Name, hook.AnyModule), m.Program.FunctionsIn(hook.Path, hook.Name))
		m.hooks[hook] = without(all, func(fn *ssa.Function) bool { return !takesData(fn.Signature) })
	}
	return m.hooks[hook]
}

// callHook calls a hook that the function may have, with anything in the pinned arguments for each parameter.
func (m *machine) callHook(st *state, c *call, hook *ssa.Function) []*state {
	defer m.guess(true)()
	holder := m.allocate(st, m.name(identity{site: c.site, role: wrapper, index: 1}, nil), st.top().pinned.flat())
	ends := m.runHook(st, c, hook, func(t types.Type) *value {
		if isContext(t) {
			return m.pinnedOfType(st, c, t)
		}
		return spread(t, holder.refs[0])
	})
	for _, end := range ends {
		if hook.Signature.Recv() != nil {
			m.escape(end, c.site, end.result, share{doubt: "what " + hook.String() + " returns may be kept"})
		}
	}
	return ends
}

// surelyCalls reports whether a call reaches a hook, because its receiver was made with the hook's type.
func (m *machine) surelyCalls(c *call, hook *ssa.Function) bool {
	receiver, single := c.args[0].only()
	if !single || receiver.origin == nil || c.signature.Recv() == nil || hook.Signature.Recv() == nil {
		return false
	}
	// A logger's With calls its core's With, and both return a new one. Its other methods call the core's others.
	if makesValue(c.signature) != makesValue(hook.Signature) {
		return false
	}
	return slices.ContainsFunc(m.Program.MadeWith(receiver.origin, c.signature.Recv().Pkg()), func(t types.Type) bool {
		return types.Identical(program.Deref(t), program.Deref(hook.Signature.Recv().Type()))
	})
}

func makesValue(signature *types.Signature) bool { return mayLeadToLoan(signature.Results()) }

// callKnownHook calls a hook that the receiver has, with just the arguments that fit its parameters as they are.
func (m *machine) callKnownHook(st *state, c *call, hook *ssa.Function) []*state {
	return m.runHook(st, c, hook, func(t types.Type) *value { return m.pinnedOfType(st, c, t) })
}

func (m *machine) pinnedOfType(st *state, c *call, t types.Type) *value {
	var found *value
	for i, arg := range st.top().pinned.parts {
		if parameter := c.parameter(i); parameter != nil && types.Identical(parameter.Type(), t) {
			found = join(found, arg)
		}
	}
	if found == nil {
		return m.unknown(t, unseenRef)
	}
	return found
}

func (m *machine) runHook(st *state, c *call, hook *ssa.Function, argument func(types.Type) *value) []*state {
	var args, captured []*value
	if receiver := hook.Signature.Recv(); receiver != nil {
		args = append(args, m.unknown(receiver.Type(), outsideRef))
	}
	for parameter := range hook.Signature.Params().Variables() {
		args = append(args, argument(parameter.Type()))
	}
	for _, variable := range hook.FreeVars {
		captured = append(captured, m.unknown(variable.Type(), outsideRef))
	}
	return m.callFunction(st, c.with(args...), hook, captured)
}
