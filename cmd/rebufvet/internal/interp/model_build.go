package interp

import (
	"go/types"
	"slices"

	"golang.org/x/tools/go/ssa"

	"github.com/rebuf/rebuf/cmd/rebufvet/internal/program"
)

// This file has the models of NewIn, MakeIn and CloneIn. What they return is a built object: one
// name stands both for an object, whose content is followed like any other's, and for the loan of
// its memory. A ref to it is marked when that loan expires, as a ref to a payload is.

// isBuilt reports whether r is to an object in a scope's memory.
func (r ref) isBuilt() bool { return r.kind == objectRef && r.name.built }

// isBorrowed reports whether the memory that r refers to can expire.
func (r ref) isBorrowed() bool { return r.kind == lentRef || r.isBuilt() }

// buildObject makes an object of type t in memory from a scope, or in ordinary memory if the scope lends none.
func (m *machine) buildObject(st *state, id identity, from lending, t types.Type, content *value) *value {
	id.scope = from.holder
	if from.holder == nil {
		return m.allocate(st, m.name(id, func(n *name) { n.typ = t }), content)
	}
	n := m.loanName(id, from, func(n *name) { n.typ, n.built, n.whole = t, true, true })
	m.lend(st, n, from.holder, from.scope)
	st.heap[n] = object{content: content}
	return refer(ref{kind: objectRef, name: n})
}

func newIn(m *machine, st *state, c *call) []*state {
	t := program.Deref(resultType(c.signature))
	return m.onLender(st, c, func(st *state, from lending) []*state {
		return m.returns(st, m.buildObject(st, identity{site: c.site, of: m.canon(t)}, from, t, m.zero(t)))
	})
}

func makeIn(m *machine, st *state, c *call) []*state {
	list := resultType(c.signature)
	if !holdsRefs(elementType(list)) {
		return alloc(m, st, c)
	}
	t := contentType(list)
	return m.onLender(st, c, func(st *state, from lending) []*state {
		return m.returns(st, m.buildObject(st, identity{site: c.site, of: m.canon(list)}, from, t, m.zero(t)))
	})
}

// cloneIn returns a built struct. One built wrapper stands for all the parts below that.
func cloneIn(m *machine, st *state, c *call) []*state {
	original := c.args[1]
	return m.onLender(st, c, func(st *state, from lending) []*state {
		if from.holder == nil {
			return cloneMessage(m, st, c.with(original))
		}
		m.readAll(st, c.site, original)
		parts := m.buildObject(st, identity{site: c.site, role: wrapper}, from, nil, &value{})
		t := resultType(c.signature)
		var dynamic types.Type
		if types.IsInterface(t) {
			only, _ := original.only()
			t, dynamic = only.dynamic, only.dynamic
		}
		if t == nil {
			return m.returns(st, parts)
		}
		message := program.Deref(t)
		root := m.buildObject(st, identity{site: c.site, of: m.canon(t)}, from, message, spread(message, parts.refs[0])).refs[0]
		root.dynamic = dynamic
		return m.returns(st, join(refer(root), nilIf(original)))
	})
}

// doubtStoreInClone is for a store of v below a clone's own struct. The parts there are not told apart, so once
// the program has put in a part that may outlast the clone, v may be going into that.
func (m *machine) doubtStoreInClone(st *state, site ssa.Instruction, clone *name, v *value) {
	mayOutlast := func(r ref) bool {
		return !r.isNil() && !r.bytes && (!r.isBuilt() || r.name.scope != clone.scope)
	}
	if slices.ContainsFunc(st.heap[clone].content.refs, mayOutlast) && m.reach(st, v, nil).matters() {
		m.escape(st, site, v, share{doubt: "it is put inside a clone, perhaps in a part that is not the clone's own"})
	}
}
