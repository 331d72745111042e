package interp

import (
	"slices"

	"golang.org/x/tools/go/ssa"
)

// A reach is what a value leads to.
type reach struct {
	lent, objects, handles []ref
	scopes                 []ref // the scopes, and the contexts and streams that carry one
	stopped                []ref // what the search was told not to enter
	// receives means that there is a stream that lends, or a handler that is yet to run.
	receives bool
	// acts means that there is a scope from NewScope, or a function that uses rebuf.
	acts bool
	// hasScope means that one of the scopes can still lend, and calls that there is a function which leads to a
	// scoped client call.
	hasScope, calls bool
}

// matters reports whether code that is given the value has to be followed.
func (r *reach) matters() bool {
	return len(r.lent)+len(r.handles) > 0 || r.receives || r.acts || r.hasScope && r.calls
}

// addFunction notes that a value leads to a function, which whoever has the value may call.
func (m *machine) addFunction(found *reach, fn *ssa.Function) {
	found.acts = found.acts || m.UsesRebuf(fn)
	found.calls = found.calls || m.relevant[fn]
}

// reach returns what v leads to, short of the refs for which stop, if not nil, is true.
func (m *machine) reach(st *state, v *value, stop func(ref) bool) *reach {
	found := &reach{}
	var visit func(ref)
	visit = func(r ref) {
		if stop != nil && stop(r) {
			found.stopped = with(found.stopped, r)
			return
		}
		// Whoever has it in an interface may call a method that makes a loan.
		if r.kind == objectRef && r.dynamic != nil {
			found.acts = found.acts || m.usesRebuf.relevantTypes[r.dynamic]
			found.calls = found.calls || m.relevantTypes[r.dynamic]
		}
		if r.isBorrowed() && (r.expiry != nil || st.loan(r.name) != nil) {
			found.lent = with(found.lent, r)
		}
		if r.scope() != nil {
			found.scopes = with(found.scopes, r)
			found.hasScope = found.hasScope || st.lends(r)
		}
		switch r.kind {
		case handleRef:
			found.handles = with(found.handles, r)
		case streamRef:
			found.receives = found.receives || r.is(lendingStream) && !st.isAbandoned(r.name.scope)
			found.acts = found.acts || r.name.acts
		case scopeRef:
			found.acts = found.acts || r.is(ownScope)
		case functionRef:
			m.addFunction(found, r.origin.(*ssa.Function))
		case objectRef:
			part := ref{kind: objectRef, name: r.name, path: r.path}
			o, ok := st.heap[r.name]
			if ok && !slices.Contains(found.objects, part) {
				found.objects = append(found.objects, part)
				found.receives = found.receives || r.is(model)
				m.addFunction(found, r.name.fn)
				o.content.at(r.path).eachRef(visit)
			}
		}
	}
	v.eachRef(visit)
	return found
}

// readAll reads everything that v leads to.
func (m *machine) readAll(st *state, site ssa.Instruction, v *value) {
	m.readReach(st, site, m.reach(st, v, func(r ref) bool { return r.is(closure) }))
}

func (m *machine) readReach(st *state, site ssa.Instruction, found *reach) {
	for _, r := range found.objects {
		m.noteAccess(st, r.name, r.name.typ)
	}
	for _, r := range found.lent {
		r.bytes = true // a message's are read too
		m.touch(st, site, r)
	}
}

// hasAny reports whether the value leads to anything that the run keeps track of.
func (r *reach) hasAny() bool { return r.matters() || len(r.objects) > 0 }
