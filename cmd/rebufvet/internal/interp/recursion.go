package interp

import (
	"slices"

	"golang.org/x/tools/go/ssa"
)

// This file stops a recursion once a call is given nothing that the calls around it were not, since it would only
// repeat what they do.

// maxDepth is the most calls that may be active.
const maxDepth = 80

// An activation is a call that has yet to return.
type activation struct {
	fn    *ssa.Function
	stack *stack
	args  *value
}

// enterOnce is enter, unless the call is one recursion too many.
func (m *machine) enterOnce(st *state, c *call, fn *ssa.Function, captured []*value) []*state {
	all := c.with(slices.Concat(c.args, captured)...)
	switch {
	case m.isRepeated(st, fn, all.args):
		return m.cutRecursion(st, all, fn)
	case len(m.active) >= maxDepth:
		m.reportUnclear(m.event(c.site, "called", "the calls are nested too deeply"))
		return m.skip(st, all, fn.String())
	}
	ends := m.enter(st, c, fn, captured)
	if m.cut[fn] && slices.ContainsFunc(ends, func(end *state) bool { return m.reach(end, end.result, nil).matters() }) {
		m.isOutdated = m.isOutdated || !m.returnsLoan[fn]
		m.returnsLoan[fn] = true
	}
	return ends
}

// cutRecursion stands in for a repeated call. The active ones have its effects, and show whether it returns a loan.
func (m *machine) cutRecursion(st *state, c *call, fn *ssa.Function) []*state {
	m.cut[fn] = true
	if m.reach(st, tuple(c.args...), nil).receives {
		m.reportUnclear(m.event(c.site, "called", "a recursion that can receive from a stream is not followed to its end"))
	}
	if m.returnsLoan[fn] {
		return m.returns(st, m.wrap(st, c, tuple(tuple(c.args...), m.builtDeeper(st, c, fn))))
	}
	return m.returns(st, m.unknown(resultType(fn.Signature), plainRef))
}

// builtDeeper stands for the memory that a repeated call may take from the scopes that it is given.
func (m *machine) builtDeeper(st *state, c *call, fn *ssa.Function) *value {
	built := &value{}
	if !m.relevant[fn] {
		return built
	}
	var scopes []*name
	m.reach(st, tuple(c.args...), func(r ref) bool {
		if (r.kind == scopeRef || r.kind == contextRef) && r.name != nil {
			scopes = with(scopes, r.name)
		}
		return false
	})
	if len(scopes) == 0 {
		scopes = []*name{nil}
	}
	for _, scope := range scopes {
		built = join(built, m.lendBytes(st, c.site, m.lendingOf(st, scope, scope != nil)))
	}
	return built
}

func (m *machine) isActive(fn *ssa.Function) bool {
	return slices.ContainsFunc(m.active, func(a activation) bool { return a.fn == fn })
}

// isRepeated reports whether two active calls of fn were given all that this one is. They
// take every path that it would.
func (m *machine) isRepeated(st *state, fn *ssa.Function, args []*value) bool {
	var outermost *stack
	repeats := 0
	for _, a := range m.active {
		if a.fn != fn {
			continue
		}
		if outermost == nil {
			outermost = a.stack
		}
		covered := true
		for i, arg := range args {
			earlier := a.args.parts[i]
			covered = covered && (earlier.known == nil || earlier.is(arg))
			now := essence(st, arg, outermost)
			covered = covered && len(intersection(now, essence(st, earlier, outermost))) == len(now)
		}
		if covered {
			repeats++
		}
	}
	return repeats >= 2 || repeats == 1 && m.dispatches > 0
}

// essence returns the refs that can change what a call does with v. Objects that the recursion
// itself made differ at each level, so they count as their contents.
func essence(st *state, v *value, recursion *stack) []ref {
	var refs []ref
	var seen []*name
	var visit func(ref)
	visit = func(r ref) {
		switch {
		case r.isUntracked() && r.dynamic == nil, r.kind == contextRef:
		case r.kind == objectRef && r.name.stack.within(recursion):
			if !slices.Contains(seen, r.name) {
				seen = append(seen, r.name)
				refs = with(refs, ref{dynamic: r.dynamic, origin: r.name.fn})
				st.heap[r.name].content.eachRef(visit)
			}
		case r.isUntracked():
			refs = with(refs, ref{dynamic: r.dynamic})
		default:
			plain := ref{kind: r.kind, name: r.name, path: r.path, dynamic: r.dynamic, origin: r.origin, expiry: r.expiry}
			refs = with(refs, plain)
		}
	}
	v.eachRef(visit)
	return refs
}
