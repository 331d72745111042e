package interp

import (
	"go/types"

	"golang.org/x/tools/go/ssa"
)

func (m *machine) newHandle(st *state, id identity) ref {
	n := m.name(id, nil)
	st.age(n)
	return ref{kind: handleRef, name: n}
}

// newBuffer returns a handle to a new loan, and the loan's bytes.
func (m *machine) newBuffer(st *state, site ssa.Instruction) (handle, bytes ref) {
	handle = m.newHandle(st, identity{site: site, role: bufferHandle})
	bytes = m.lend(st, m.name(identity{site: site, role: bufferLoan}, nil), handle.name, nil)
	bytes.bytes = true
	return handle, bytes
}

func newBuffer(m *machine, st *state, c *call) []*state {
	handle, _ := m.newBuffer(st, c.site)
	return m.returns(st, refer(handle))
}

// drain reads a source to its end, or not so far.
func (m *machine) drain(st *state, c *call, source *value) []*state {
	return pin(st, tuple(source), func(st *state) []*state { return m.useArguments(st, c) })
}

func readAll(m *machine, st *state, c *call) []*state {
	return m.then(m.drain(st, c, c.args[1]), func(st *state) []*state {
		handle, _ := m.newBuffer(st, c.site)
		return m.returns(st, refer(handle), m.unknown(errorType, plainRef))
	})
}

func wrapBuffer(m *machine, st *state, c *call) []*state {
	m.escape(st, c.site, tuple(c.args[1:]...), share{reason: "wrapped, so that gRPC may read it later"})
	handle, bytes := m.newBuffer(st, c.site)
	m.freezeLoan(st, c.site, bytes.name)
	return m.returns(st, refer(handle))
}

func (m *machine) freezeLoan(st *state, site ssa.Instruction, n *name) {
	if l := st.loan(n); l.frozen == nil && !n.isOld() {
		l.frozen = m.event(site, "frozen", "")
		st.setLoan(l)
	}
}

// chunks returns the iterator. Each chunk is a frozen Buffer that is released when the loop's body returns.
func chunks(m *machine, st *state, c *call) []*state {
	made := c
	n := m.name(identity{site: c.site, role: model}, func(n *name) {
		n.run = func(m *machine, st *state, c *call) []*state {
			return pin(st, tuple(c.args...), func(st *state) []*state { return m.yieldChunks(st, c, made) })
		}
	})
	return m.returns(st, m.allocate(st, n, c.args[1]))
}

func (m *machine) yieldChunks(st *state, c, made *call) []*state {
	var stopped []*state
	yield := c.signature.Params().At(0).Type().Underlying().(*types.Signature)
	finished := m.repeat(st, func(st *state) []*state {
		return m.then(m.drain(st, c, st.pinned(0)), func(st *state) []*state {
			handle, chunk := m.newBuffer(st, made.site)
			m.freezeLoan(st, made.site, chunk.name)
			body := &call{
				site:      c.site,
				signature: yield,
				args:      []*value{st.pinned(1), refer(chunk), m.unknown(errorType, plainRef)},
			}
			var continued []*state
			for _, end := range callFirst(m, st, body) {
				m.dropHolder(end, handle.name, m.event(c.site, "expires at the end of the loop's body", ""))
				if !end.result.is(yes) {
					stopped = append(stopped, end.clone())
				}
				if !end.result.is(no) {
					continued = append(continued, end)
				}
			}
			return continued
		})
	})
	return m.then(append(finished, stopped...), func(st *state) []*state { return m.returns(st) })
}

// loansOf returns the loans of a handle that is being used, and reports it if it has been released.
func (m *machine) loansOf(st *state, c *call, handle *value, use string) []*loan {
	var loans []*loan
	for _, r := range handle.refs {
		switch {
		case r.kind != handleRef:
		case r.expiry == nil:
			loans = append(loans, st.heldBy(r.name)...)
		case !r.listed:
			m.reportStaleHandle(r, m.event(c.site, use, ""))
		}
	}
	return loans
}

func bytesOf(loans []*loan) *value {
	bytes := refer(ref{kind: plainRef})
	for _, l := range loans {
		bytes = join(bytes, refer(ref{kind: lentRef, name: l.name, bytes: true}))
	}
	return bytes
}

func bufferLen(m *machine, st *state, c *call) []*state {
	m.loansOf(st, c, c.args[0], usedLate)
	return m.returns(st, scalar)
}

func bufferBytes(m *machine, st *state, c *call) []*state {
	loans := m.loansOf(st, c, c.args[0], usedLate)
	for _, l := range loans {
		if l.frozen != nil {
			m.reportFrozenWrite(l, m.event(c.site, "asked for its bytes to write to, which panics", ""))
		}
	}
	return m.returns(st, bytesOf(loans))
}

func freeze(m *machine, st *state, c *call) []*state {
	loans := m.loansOf(st, c, c.args[0], usedLate)
	if len(loans) == 1 {
		m.freezeLoan(st, c.site, loans[0].name)
	}
	return m.returns(st, bytesOf(loans))
}

func anotherHandle(m *machine, st *state, c *call) []*state {
	handle := m.newHandle(st, identity{site: c.site, role: bufferHandle})
	for _, l := range m.loansOf(st, c, c.args[0], usedLate) {
		l.holders = with(l.holders, handle.name)
		st.setLoan(l)
	}
	return m.returns(st, refer(handle))
}

func releaseHandle(m *machine, st *state, c *call) []*state {
	endGuess := m.guess(m.releaseDoubt(c.site) != "")
	m.loansOf(st, c, c.args[0], "released again")
	endGuess()
	m.releaseAll(st, c.site, c.args[0], "released")
	return m.returns(st)
}

// releaseAll releases the handle that v is. If it may be one of several, they are all let go of.
func (m *machine) releaseAll(st *state, site ssa.Instruction, v *value, how string) {
	_, single := v.only()
	for _, r := range v.refs {
		if r.kind != handleRef || r.expiry != nil {
			continue
		}
		if !single || r.listed || r.name.isOld() {
			m.letGo(st, site, r.name)
			continue
		}
		m.noteRelease(r.name)
		cause := m.event(site, how, m.releaseDoubt(site))
		m.dropHolder(st, r.name, cause)
		st.mapRefs(func(other ref) ref {
			if other.kind == handleRef && other.name == r.name && other.expiry == nil {
				other.expiry = cause
			}
			return other
		})
		m.publish(st)
	}
}

// letGo notes that a handle may have been released.
func (m *machine) letGo(st *state, site ssa.Instruction, handle *name) {
	m.noteRelease(handle)
	m.loosen(st, site, handle)
}

func (m *machine) noteRelease(handle *name) {
	if m.thread != nil {
		m.thread.released = with(m.thread.released, handle)
	}
}

func hold(m *machine, st *state, c *call) []*state {
	return m.onScope(st, c, func(st *state, scope *name, known bool) []*state {
		loans, from := m.loansOf(st, c, c.args[1], "given to Hold"), m.lendingOf(st, scope, known)
		lender, scope := from.holder, from.scope
		for _, l := range loans {
			l.loose = l.loose || !known || scope != nil && lender == nil
			if lender != nil {
				l.holders, l.scope = with(l.holders, lender), scope
			}
			st.setLoan(l)
			m.freezeLoan(st, c.site, l.name)
		}
		m.releaseAll(st, c.site, c.args[1], "taken over by Hold")
		if lender == nil {
			return m.returns(st, private) // a copy
		}
		m.result.Lent = true
		if len(loans) > 0 {
			return m.returns(st, bytesOf(loans))
		}
		return alloc(m, st, c.with(refer(ref{kind: scopeRef, name: scope})))
	})
}
