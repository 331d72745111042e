package interp

import (
	"maps"
	"slices"

	"golang.org/x/tools/go/ssa"

	"github.com/rebuf/rebuf/cmd/rebufvet/internal/program"
)

// This file judges the calling side of a method.
//
// A reply is borrowed only if the call's context carries a scope, so a client run starts where a scope is made
// and follows its context to the calls. The danger is a call that the run never sees, because the context got
// there through shared memory or through code that was skipped. The program's ContextFlow says which routes
// lead to the method, and a context that leaves the run by one of them is reported as unclear.

// ForClient returns the Config that judges the calls of one method. The replies of other methods borrow nothing.
func (in *Interpreter) ForClient(scoped map[string]Mode, method string) *Config {
	c := &Config{Interpreter: in, scoped: maps.Clone(scoped), client: method, flow: in.FlowTo(method)}
	c.prepare()
	for fn := range c.flow.Functions {
		c.markRelevant(fn)
	}
	return c
}

// FlowTo returns the routes by which a context can arrive at a method's calls.
func (in *Interpreter) FlowTo(method string) *program.ContextFlow {
	if in.flows[method] == nil {
		calls := without(in.ClientCalls, func(call program.ClientCall) bool { return call.Method != method && call.Method != "" })
		in.flows[method] = in.Program.ContextFlow(calls)
	}
	return in.flows[method]
}

// RepliesBorrow reports whether any call of a method receives a message that a mode would lend to.
func (in *Interpreter) RepliesBorrow(method string, mode Mode) bool {
	return slices.ContainsFunc(in.ClientCalls, func(call program.ClientCall) bool {
		isOfMethod := call.Method == method || call.Method == "" && !call.Relayed
		return isOfMethod && in.mayBorrow(call.Reply, mode)
	})
}

// assumedScopeBudget is less than stepBudget, because a large program calls many methods that nobody means to scope.
const assumedScopeBudget = stepBudget / 5

// RunClient runs a function on arguments from outside, for the sake of the client calls that it leads to.
//
// With assumeScope, it runs the function as if it began with NewScope and a deferred Close. That shows whether a
// program that has no scope yet could be given one.
func (c *Config) RunClient(fn *ssa.Function, assumeScope bool) *Result {
	return withEnoughCare(func(care care) *Result {
		m, st := c.newMachine(fn)
		m.care = care
		if assumeScope {
			m.assumed = m.name(identity{role: ownScope}, func(n *name) { n.cancel = unknownCancellation })
			m.steps = assumedScopeBudget
		}
		return m.run(st, func(st *state) {
			for _, end := range m.enterFromOutside(st, fn) {
				m.endClient(end)
			}
		})
	})
}

// endClient notes whether a function leaves anything for its callers to deal with, and closes an assumed scope.
func (m *machine) endClient(st *state) {
	returned := m.reach(st, st.result, nil)
	hasReply := slices.ContainsFunc(returned.lent, func(r ref) bool { return r.name.reply })
	hasScope := slices.ContainsFunc(returned.scopes, func(r ref) bool { return r.scope() != m.assumed })
	if hasReply || hasScope || returned.receives || returned.acts {
		m.result.Returned = m.pathTo(m.atExit(st, "returned", ""))
	} else if m.assumed != nil {
		m.endScope(st, m.assumed, m.atExit(st, "would expire here, at Close", ""))
	}
}

// withAssumedScope puts the assumed scope in the contexts that the user's code passes towards the method.
func (m *machine) withAssumedScope(instr ssa.CallInstruction, operands []*value) []*value {
	if m.assumed == nil || !slices.Contains(m.flow.Entries, instr) {
		return operands
	}
	for i, arg := range instr.Common().Args {
		if isContext(arg.Type()) {
			operands = replace(operands, i+1, contextOf(m.assumed, unknownCancellation))
		}
	}
	return operands
}

// scope returns the scope that r is or carries, or nil.
func (r ref) scope() *name {
	switch r.kind {
	case scopeRef, contextRef:
		return r.name
	case streamRef:
		return r.name.scope
	}
	return nil
}

// lends reports whether a client's call could borrow from the scope that r is or carries.
func (st *state) lends(r ref) bool {
	return r.scope() != nil && r.scope().role != idleScope && !st.isAbandoned(r.scope())
}

// noteSkippedContext reports a call that is not followed, if it may take a scope to a call of the method.
func (m *machine) noteSkippedContext(st *state, c *call, isOnRoute bool) {
	if m.flow == nil || !isOnRoute && !m.flow.Lost {
		return
	}
	if slices.ContainsFunc(tuple(c.args...).flat().refs, st.lends) {
		const doubt = "a context with a scope goes to code that is not followed, and that may call the method"
		m.reportUnclear(m.event(c.site, "the context is passed on", doubt))
	}
}

// noteCallContext reports a client's call of any method, if gRPC may hand its scope to code that calls this one.
func (m *machine) noteCallContext(st *state, c *call, ctx *value) {
	if m.flow != nil && m.flow.FromCall && m.reach(st, ctx, nil).hasScope {
		const doubt = "gRPC hands a call's context to code that may call the method with it, such as an interceptor or credentials"
		m.reportUnclear(m.event(c.site, "the context is passed on", doubt))
	}
}

// isOnRoute reports whether a call may pass a context towards the method that a client run is about.
func (m *machine) isOnRoute(c *call) bool { return m.flow != nil && m.flow.Calls[c.site] }

// noteSharedScopes reports the scopes that other code could now close, or use for a call of the method.
// Found is what v leads to, and v has left the run at site.
func (m *machine) noteSharedScopes(st *state, site ssa.Instruction, v *value, found *reach) {
	if m.flow == nil {
		return
	}
	_, isCall := site.(ssa.CallInstruction)
	for _, r := range without(found.scopes, func(r ref) bool { return !st.lends(r) }) {
		isArgument := isCall && slices.ContainsFunc(v.parts, func(arg *value) bool { return slices.Contains(arg.refs, r) })
		isStoredOnRoute := !isCall && site != nil && m.flow.Functions[site.Parent()]
		switch {
		case r.kind == scopeRef && r.is(ownScope):
			m.reportUnclear(m.event(site, "the scope is shared", "other code can reach the scope, and may close it at any time"))
		case isArgument: // noteSkippedContext has dealt with it
		case isStoredOnRoute || m.flow.Stored || m.flow.Lost:
			const doubt = "other code can reach a context with a scope, and may call the method with it"
			m.reportUnclear(m.event(site, "the context is shared", doubt))
		}
	}
}
