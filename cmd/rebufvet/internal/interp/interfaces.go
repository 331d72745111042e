package interp

import (
	"go/types"

	"golang.org/x/tools/go/ssa"
)

// boxed returns v, of type t, in an interface.
func (m *machine) boxed(st *state, site ssa.Instruction, v *value, t types.Type) *value {
	t = m.canon(t)
	if _, isAggregate := partsOf(t); isAggregate && holdsRefs(t) {
		v = m.allocate(st, m.name(identity{site: site, role: box}, func(n *name) { n.typ = t }), v)
	}
	if len(v.refs) == 0 {
		v = private
	}
	return refer(v.refs...).mapRefs(func(r ref) ref {
		r.dynamic = t
		return r
	})
}

// unboxed returns what r, which is in an interface, is as a t.
func (m *machine) unboxed(st *state, site ssa.Instruction, r ref, t types.Type) *value {
	wasKnown := r.dynamic != nil
	r.dynamic = nil
	switch {
	case r.is(box):
		return m.load(st, site, refer(r), t)
	case r.kind == plainRef, r.isForeign() && !wasKnown:
		return m.unknown(t, r.kind)
	case r.kind == lentRef && !wasKnown:
		return m.lentPart(t, r)
	case !wasKnown && r.kind == objectRef:
		return m.load(st, site, refer(r), t)
	case !wasKnown:
		return m.unknown(t, unseenRef)
	}
	return refer(r)
}

// assertType returns a state in which a type assertion holds, one in which it fails, or both.
func (m *machine) assertType(st *state, instr *ssa.TypeAssert) []*state {
	t := instr.AssertedType
	var asserted *value
	mayFail := false
	refs := m.eval(st, instr.X).refs
	if len(refs) == 0 {
		refs = m.unknown(instr.X.Type(), unseenRef).refs
	}
	for _, r := range refs {
		matches := !r.isNil() && (r.dynamic == nil || hasType(r.dynamic, t))
		mayFail = mayFail || !matches || r.dynamic == nil
		switch {
		case matches && types.IsInterface(t):
			asserted = join(asserted, refer(r))
		case matches:
			asserted = join(asserted, m.unboxed(st, instr, r, t))
		}
	}
	var ends []*state
	if mayFail && instr.CommaOk {
		ends = m.returns(st.clone(), m.zero(t), no)
	}
	switch {
	case asserted != nil && instr.CommaOk:
		return append(ends, m.returns(st, asserted, yes)...)
	case asserted != nil:
		return m.returns(st, asserted)
	}
	return ends
}

func hasType(dynamic, want types.Type) bool {
	if methods, ok := want.Underlying().(*types.Interface); ok {
		return types.Implements(dynamic, methods)
	}
	return types.Identical(dynamic, want)
}
