package interp

import (
	"slices"
	"strconv"
)

// A context's cancellation is the empty path if it is the served call's own, or else one of these or a number.
const (
	noCancellation      = "none"
	unknownCancellation = "?"
)

// These are the indexes of a context's wrappers.
const (
	ownContext   = 3 // it holds a context of the user's own type
	contextValue = 4 // it holds what WithValue was given
)

func contextOf(scope *name, cancellation string) *value {
	return refer(ref{kind: contextRef, name: scope, path: cancellation})
}

func withCancellation(ctx *value, cancellation string) *value {
	return ctx.mapRefs(func(r ref) ref {
		if r.kind == contextRef {
			r.path = cancellation
		}
		return r
	})
}

// scopeIn returns the ref that says which scope a context carries, if that is known.
// Beside it, a context's value has a wrapper for the values that it holds.
func scopeIn(ctx *value) (ref, bool) {
	refs := without(ctx.refs, func(r ref) bool { return r.is(wrapper) || r.isNil() })
	for _, r := range refs {
		if r.kind != contextRef || r.name != refs[0].name {
			return ref{}, false
		}
		if r.path != refs[0].path {
			return ref{kind: contextRef, name: r.name, path: unknownCancellation}, true
		}
	}
	if len(refs) == 0 {
		return ref{}, false
	}
	return refs[0], true
}

func background(m *machine, st *state, _ *call) []*state {
	return m.returns(st, contextOf(nil, noCancellation))
}

func cause(m *machine, st *state, c *call) []*state { return contextMethod(m, st, c, "Err") }

// derive is WithCancel and its like.
func derive(m *machine, st *state, c *call) []*state {
	if len(c.args) == 3 {
		m.doubtError(st, c, c.args[2], "it becomes the cause of a context, which is not followed")
	}
	derived := m.derived(st, c, c.args[0])
	if c.signature.Results().Len() == 1 {
		return m.returns(st, derived)
	}
	return m.returns(st, derived, private)
}

// derived returns ctx with a cancellation of its own.
func (m *machine) derived(st *state, c *call, ctx *value) *value {
	cancellation := strconv.FormatUint(m.name(identity{site: c.site, index: -1}, nil).number, 10)
	st.must = without(st.must, func(f fact) bool { return f.kind == canceled && f.path == cancellation })
	return withCancellation(m.unwrapContext(st, c, ctx), cancellation)
}

// unwrapContext replaces a context of the user's own type by the contexts in it, and a wrapper for the rest.
func (m *machine) unwrapContext(st *state, c *call, ctx *value) *value {
	custom := refer(without(ctx.refs, func(r ref) bool { return r.kind != objectRef || r.is(wrapper) })...)
	if len(custom.refs) == 0 {
		return ctx
	}
	holder := m.allocate(st, m.name(identity{site: c.site, role: wrapper, index: ownContext}, nil), custom)
	rest := refer(without(ctx.refs, func(r ref) bool { return slices.Contains(custom.refs, r) })...)
	return join(join(rest, holder), refer(ref{kind: unseenRef, present: true}))
}

func withValue(m *machine, st *state, c *call) []*state {
	ctx, held := m.unwrapContext(st, c, c.args[0]), c.args[2]
	if m.reach(st, c.args[1], nil).matters() {
		held = join(held, c.args[1]) // each look-up compares the key
	}
	if !m.reach(st, held, nil).hasAny() && !slices.ContainsFunc(held.refs, ref.leadsToScope) {
		return m.returns(st, ctx)
	}
	return m.returns(st, join(ctx, m.allocate(st, m.name(identity{site: c.site, role: wrapper, index: contextValue}, nil), held)))
}

func contextMethod(m *machine, st *state, c *call, method string) []*state {
	ctx, known := scopeIn(c.args[0])
	known = known && ctx.path != unknownCancellation
	isDone := fact{kind: canceled, name: ctx.name, path: ctx.path}
	switch {
	case method == "Done" && known:
		return m.returns(st, refer(ref{kind: doneRef, name: ctx.name, path: ctx.path}))
	case method == "Err" && known:
		var ends []*state
		if !slices.Contains(st.must, isDone) {
			ends = m.returns(st.clone(), nilValue)
		} else {
			m.effects++ // the result depends on the state, so it is no part of a summary
		}
		st.must = with(st.must, isDone)
		return append(ends, m.returns(st, private)...)
	case method == "Value":
		return m.returns(st, m.valuesOf(st, c))
	}
	return m.returns(st, m.unknown(resultType(c.signature), unseenRef))
}

// valuesOf returns what a context's Value may. Keys are not told apart.
func (m *machine) valuesOf(st *state, c *call) *value {
	found := m.unknown(resultType(c.signature), unseenRef)
	var opaque []ref // these may return anything that they lead to
	for _, r := range c.args[0].refs {
		if r.is(wrapper) && r.name.index == contextValue {
			found = join(found, st.heap[r.name].content)
		} else if r.kind == objectRef {
			opaque = append(opaque, r)
		}
	}
	if len(opaque) > 0 {
		found = join(found, m.newHolder(st, c, refer(opaque...)))
	}
	return found
}
