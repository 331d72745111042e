package interp

import (
	"slices"

	"golang.org/x/tools/go/ssa"

	"github.com/rebuf/rebuf/cmd/rebufvet/internal/program"
)

// rebufModels has rebuf's functions that lend memory or end a loan.
var rebufModels map[string]behaviour

func newRebufModels() map[string]behaviour {
	const recycler, scope = "(*" + program.RebufPath + ".Recycler).", "(*" + program.RebufPath + ".Scope)."
	const buffer, loan = "(" + program.RebufPath + ".Buffer).", "(" + program.RebufPath + ".Loan)."
	return map[string]behaviour{
		program.RebufPath + ".ScopeFrom": scopeFrom,
		program.RebufPath + ".NewIn":     newIn,
		program.RebufPath + ".MakeIn":    makeIn,
		program.RebufPath + ".CloneIn":   cloneIn,
		recycler + "NewScope":            newScope,
		scope + "Alloc":                  alloc,
		scope + "AllocDirty":             alloc,
		scope + "Hold":                   hold,
		scope + "Unmarshal":              unmarshal,
		scope + "Keep":                   keep,
		scope + "Abandon":                abandon,
		scope + "Close":                  closeScope,
		loan + "Release":                 releaseHandle,

		recycler + "NewBuffer":      newBuffer,
		recycler + "NewDirtyBuffer": newBuffer,
		recycler + "ReadAll":        readAll,
		recycler + "ReadAllLimit":   readAll,
		recycler + "Wrap":           wrapBuffer,
		recycler + "Chunks":         chunks,
		buffer + "Len":              bufferLen,
		buffer + "Bytes":            bufferBytes,
		buffer + "Freeze":           freeze,
		buffer + "Ref":              anotherHandle,
		buffer + "Slice":            anotherHandle,
		buffer + "Split":            anotherHandle,
		buffer + "Release":          releaseHandle,
	}
}

func scopeFrom(m *machine, st *state, c *call) []*state {
	carried, known := scopeIn(c.args[0])
	switch {
	case !known:
		return m.returns(st, refer(ref{kind: unseenRef}))
	case carried.name == nil || carried.name.role == idleScope:
		return m.returns(st, nilValue)
	}
	// The kill switch makes it nil, but then nothing is lent.
	return m.returns(st, refer(ref{kind: scopeRef, name: carried.name}))
}

func newScope(m *machine, st *state, c *call) []*state {
	ctx := m.unwrapContext(st, c, c.args[1])
	carried, known := scopeIn(ctx)
	if !known {
		carried.path = unknownCancellation
	}
	n := m.name(identity{site: c.site, role: ownScope, scope: carried.name, index: int(bit(known))}, func(n *name) {
		n.cancel = carried.path
		if !known && m.served != nil {
			n.doubt = "the scope may or may not be nested in the handler's"
		}
	})
	st.age(n)
	m.ownScopes = with(m.ownScopes, n)
	values := refer(without(ctx.refs, func(r ref) bool { return !r.is(wrapper) })...)
	return m.returns(st, join(contextOf(n, carried.path), values), refer(ref{kind: scopeRef, name: n}))
}

// onScope runs a method once for each scope that its receiver may be. For one that is not known, the name is nil.
func (m *machine) onScope(st *state, c *call, run func(st *state, scope *name, known bool) []*state) []*state {
	return alternatives(m, st, join(c.args[0], nilIf(c.args[0])).refs, func(st *state, r ref) []*state {
		return run(st, r.name, r.isNil() || r.kind == scopeRef && !r.name.isOld())
	})
}

// lendingOf says who lends what a scope is asked for. One that was not identified is taken to be the handler's.
func (m *machine) lendingOf(st *state, scope *name, known bool) lending {
	if known || scope != nil && scope.role == ownScope {
		return lending{holder: st.lender(scope), scope: scope}
	}
	lender := st.lender(m.served)
	return lending{holder: lender, scope: lender, unsure: true}
}

// onLender is onScope for a function that asks the scope for memory.
func (m *machine) onLender(st *state, c *call, run func(*state, lending) []*state) []*state {
	return m.onScope(st, c, func(st *state, scope *name, known bool) []*state {
		return run(st, m.lendingOf(st, scope, known))
	})
}

// loanName returns the name of a loan that a scope makes.
func (m *machine) loanName(id identity, from lending, describe func(*name)) *name {
	id.scope, id.index = from.holder, int(bit(from.unsure))
	return m.name(id, func(n *name) {
		n.unsure = from.unsure
		describe(n)
	})
}

func alloc(m *machine, st *state, c *call) []*state {
	return m.onLender(st, c, func(st *state, from lending) []*state {
		return m.returns(st, m.lendBytes(st, c.site, from))
	})
}

func (m *machine) lendBytes(st *state, site ssa.Instruction, from lending) *value {
	if from.holder == nil {
		return private
	}
	lent := m.lend(st, m.loanName(identity{site: site, role: allocLoan}, from, func(*name) {}), from.holder, from.scope)
	lent.bytes = true
	return refer(lent)
}

func unmarshal(m *machine, st *state, c *call) []*state {
	// It reads the data as proto.Unmarshal does, which may pass it to a method of the user's.
	asLibrary := m.Contracts["google.golang.org/protobuf/proto.Unmarshal"]
	m.read(st, c.site, c.args[1])
	return pin(st, tuple(c.args...), func(st *state) []*state {
		return m.then(m.callHooks(st, c, asLibrary), func(st *state) []*state {
			c := c.with(st.top().pinned.parts...)
			return m.onLender(st, c, func(st *state, from lending) []*state {
				from.whole = true
				m.receive(st, c.site, c.args[2], from)
				return returnAnything(m, st, c)
			})
		})
	})
}

func abandon(m *machine, st *state, c *call) []*state {
	return m.onScope(st, c, func(st *state, scope *name, known bool) []*state {
		if !known {
			m.abandonMaybe(st)
		} else if scope != nil {
			m.abandon(st, scope)
		}
		return m.returns(st)
	})
}

func closeScope(m *machine, st *state, c *call) []*state {
	return m.onScope(st, c, func(st *state, scope *name, known bool) []*state {
		// In a unary handler, what it lent has been the handler's all along.
		if scope == nil || scope.role != ownScope || scope.outermost().role == unaryScope {
			return m.returns(st)
		}
		doubt := ""
		if !known {
			doubt = "this may be another of the scopes that are made in one place"
		}
		m.endScope(st, scope, m.event(c.site, "expires at Close", doubt))
		if m.thread != nil && !scope.stack.within(m.thread.root(m)) {
			st.may = with(st.may, fact{kind: closedElsewhere, name: scope})
			m.publish(st)
		}
		for _, l := range st.loans {
			if l.name.unsure && slices.Contains(l.holders, m.served) {
				m.dropClaim(st, &l, m.served, m.event(c.site, "expires at Close", "it may be from the scope that is closed here"))
			}
		}
		return m.returns(st)
	})
}

func keep(m *machine, st *state, c *call) []*state {
	return m.onScope(st, c, func(st *state, scope *name, known bool) []*state {
		if known && scope == nil {
			return m.returns(st, nilValue)
		}
		message, single := c.args[1].only()
		isRoot := single && message.kind == objectRef && message.path == "" && !message.name.isOld()
		if isRoot && message.is(variable) && message.isBuilt() && known && !m.thread.inherited(message.name) {
			st.abandonLoan(message.name) // Keep leaves a struct from NewIn to the collector
		}
		l := st.loan(st.heap[message.name].loan)
		switch {
		case !known || !single || message.kind != lentRef && !isRoot:
			m.abandonMaybe(st)
		case l != nil && m.thread.inherited(l.name):
			// In a goroutine it may come too late.
		case l != nil && !l.name.isOld() && scope.in(l.scope) && slices.ContainsFunc(l.holders, isLender):
			return m.returns(st, m.keepLoan(st, c, l.name))
		case st.heap[message.name].loan == nil && st.heap[message.name].received:
			// It borrowed nothing.
		default:
			m.abandon(st, scope)
		}
		handle := m.newHandle(st, identity{site: c.site, role: loanHandle, index: 1})
		return m.returns(st, refer(handle))
	})
}

func isLender(holder *name) bool { return !holder.isHandle() }

func (m *machine) keepLoan(st *state, c *call, n *name) *value {
	handle := m.newHandle(st, identity{site: c.site, role: loanHandle})
	l := st.loan(n)
	l.kept, l.holders = true, with(l.holders, handle.name)
	st.setLoan(l)
	st.exposures = mapped(st.exposures, func(e exposure) exposure {
		e.bare = e.bare && e.loan != n
		return e
	})
	return refer(handle)
}
