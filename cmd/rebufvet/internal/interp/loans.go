package interp

import (
	"cmp"
	"go/types"
	"slices"

	"golang.org/x/tools/go/ssa"
)

// This file has the life of a loan. It starts with one holder, such as a scope or a stream, and Keep or Ref can add
// more. When the last holder has let go, the loan expires: each ref to it is marked, so that a later use is reported.
// An abandoned loan is dropped without marking its refs, since the collector then keeps the memory valid.

// A loan is borrowed memory that is valid. One that has expired or been abandoned is not in the state.
type loan struct {
	name    *name
	holders []*name // handles, and at most one scope or stream
	scope   *name   // whose Abandon covers it
	frozen  *event
	// kept means that Keep has had it, so it expires even as a stream's last message.
	kept bool
	// loose means that a handle which cannot be followed may hold it too.
	loose bool
	// added has the types of the parts that the program has put into the message that borrows it.
	added []types.Type
	// doubt says why it may not expire as it seems to.
	doubt string
}

func (n *name) isHandle() bool { return n.role == bufferHandle || n.role == loanHandle }

func (l *loan) isHeldBy(handle ref) bool { return slices.Contains(l.holders, handle.name) }

// isBare reports whether no Loan or Buffer keeps l valid.
func (l *loan) isBare() bool { return !l.loose && !slices.ContainsFunc(l.holders, (*name).isHandle) }

func (j *joiner) loans(a, b loan) loan {
	a.holders = changed(j, a.holders, intersection(a.holders, b.holders))
	return j.loanFlags(a, b)
}

func (j *joiner) loanFlags(a, b loan) loan {
	a.frozen, a.doubt = first(j, a.frozen, b.frozen), first(j, a.doubt, b.doubt)
	a.kept, a.loose = j.either(a.kept, b.kept), j.either(a.loose, b.loose)
	a.added = changed(j, a.added, union(a.added, b.added))
	return a
}

// mergeGenerations makes one loan of two that an older name stands for.
func mergeGenerations(a, b loan) loan {
	a.holders = union(a.holders, b.holders)
	return new(joiner).loanFlags(a, b)
}

// loan returns a copy of the valid loan of that name, or nil.
func (st *state) loan(n *name) *loan {
	for _, l := range st.loans {
		if l.name == n {
			return &l
		}
	}
	return nil
}

func (st *state) setLoan(l *loan) {
	st.dropLoan(l.name)
	st.loans = append(slices.Clip(st.loans), *l)
}

func (st *state) dropLoan(n *name) {
	st.loans = without(st.loans, func(l loan) bool { return l.name == n })
}

// heldBy returns copies of the loans that a holder keeps valid.
func (st *state) heldBy(holder *name) []*loan {
	var held []*loan
	for _, l := range st.loans {
		if slices.Contains(l.holders, holder) {
			held = append(held, &l)
		}
	}
	return held
}

// lend makes a new loan, and returns a ref to it.
func (m *machine) lend(st *state, n, holder, scope *name) ref {
	st.age(n)
	l := &loan{name: n, holders: []*name{holder}, scope: scope, doubt: holder.doubt}
	for ; scope != nil; scope = scope.scope {
		l.doubt = cmp.Or(l.doubt, scope.doubt)
	}
	if l.scope != nil && slices.Contains(st.may, fact{kind: maybeAbandoned}) {
		l.doubt = unseenScope
	}
	// That goroutine has been run already, so its Close would never be seen to end this loan.
	if slices.Contains(st.may, fact{kind: closedElsewhere, name: holder}) {
		m.reportUnclear(m.event(n.site, "borrowed", "another goroutine may close the scope at any time"))
	}
	st.setLoan(l)
	m.result.Lent = m.result.Lent || l.scope != nil
	return ref{kind: lentRef, name: n}
}

// touch reads or writes the memory that r refers to.
func (m *machine) touch(st *state, site ssa.Instruction, r ref) {
	if r.empty || !r.bytes && !r.name.whole {
		return
	}
	m.touches++
	if r.expiry != nil {
		m.reportLateUse(r.name, r.expiry, m.event(site, usedLate, ""))
		return
	}
	if l := st.loan(r.name); l != nil {
		m.noteTouch(st, site, l)
	}
}

// dropHolder ends one holder's claim on its loans.
func (m *machine) dropHolder(st *state, holder *name, cause *event) {
	for _, l := range st.heldBy(holder) {
		m.dropClaim(st, l, holder, cause)
	}
}

// dropClaim takes one holder away from a loan, which expires if that was the last.
func (m *machine) dropClaim(st *state, l *loan, holder *name, cause *event) {
	l.holders = without(l.holders, func(h *name) bool { return h == holder })
	st.setLoan(l)
	if l.doubt != "" {
		cause = m.doubted(cause, l.doubt)
	}
	if len(l.holders) == 0 {
		m.expire(st, l, cause)
	} else if !holder.isHandle() {
		// A handle holds it still, but what is exposed without one does not wait for that.
		m.reportExposures(st, l, cause, func(e exposure) bool { return e.bare })
	}
}

const unseenRelease = "it is valid until a Release that cannot be put in order with this"

// expire ends a loan. It reports the code that could still use it, and marks every ref to it.
func (m *machine) expire(st *state, l *loan, cause *event) {
	m.reportExposures(st, l, cause, func(e exposure) bool { return e.bare })
	if l.loose {
		cause = m.doubted(cause, unseenRelease)
	}
	m.reportExposures(st, l, cause, func(exposure) bool { return true })
	st.dropLoan(l.name)
	st.mapRefs(func(r ref) ref {
		if r.isBorrowed() && r.name == l.name && r.expiry == nil {
			r.expiry = cause
		}
		return r
	})
	m.publish(st)
}

// reportExposures reports and drops some exposures of a loan. Those of the running goroutines are in the past.
func (m *machine) reportExposures(st *state, l *loan, cause *event, match func(exposure) bool) {
	isDue := func(e exposure) bool { return e.loan == l.name && match(e) }
	for _, e := range st.exposures {
		if isDue(e) && !m.thread.isRunning(e.task) {
			m.reportExposure(e, cause)
		}
	}
	st.exposures = without(st.exposures, isDue)
}

// doubtLoan makes whatever is found about a loan from now on a doubt and not a fault.
func (m *machine) doubtLoan(st *state, n *name, doubt string) {
	if l := st.loan(n); l != nil {
		m.effects++
		l.doubt = doubt
		st.setLoan(l)
	}
}

// loosen stops following a handle, which may now be released at any time.
func (m *machine) loosen(st *state, site ssa.Instruction, handle *name) {
	for _, l := range st.heldBy(handle) {
		l.loose = true
		m.dropClaim(st, l, handle, m.event(site, "its Loan or Buffer is released or passed on", ""))
	}
}

// isAbandoned reports whether a scope lends nothing more, because it has been abandoned or has ended.
func (st *state) isAbandoned(scope *name) bool {
	return slices.ContainsFunc(st.must, func(f fact) bool { return f.kind == abandoned && f.name == scope })
}

// abandon leaves the loans of a scope, and of those around and inside it, to the collector. A scope that is
// nested in it later lends as usual, since NewScope forgets what was known under the new scope's name.
func (m *machine) abandon(st *state, scope *name) {
	if scope.role == idleScope {
		return
	}
	for _, inner := range m.ownScopes {
		if inner.in(scope) {
			st.must = with(st.must, fact{kind: abandoned, name: inner})
		}
	}
	for outer := scope; outer != nil; outer = outer.scope {
		st.must = with(st.must, fact{kind: abandoned, name: outer})
	}
	for _, l := range st.loans {
		// In a goroutine it may come too late for what its starter has received.
		if l.scope != nil && (l.scope.in(scope) || scope.in(l.scope)) && !m.thread.inherited(l.name) {
			st.abandonLoan(l.name)
		}
	}
}

func (st *state) abandonLoan(n *name) {
	st.dropLoan(n)
	st.exposures = without(st.exposures, func(e exposure) bool { return e.loan == n })
}

const unseenScope = "Keep or Abandon is called, but on a scope or a message that could not be identified"

// abandonMaybe is for a Keep or an Abandon that may or may not cover the call's loans.
func (m *machine) abandonMaybe(st *state) {
	st.may = with(st.may, fact{kind: maybeAbandoned})
	for _, l := range st.loans {
		if l.scope != nil {
			l.doubt = unseenScope
			st.setLoan(&l)
		}
	}
}

// lender returns the scope whose end recycles what scope lends to a unary reply or an Alloc, or nil.
func (st *state) lender(scope *name) *name {
	if scope == nil || st.isAbandoned(scope) {
		return nil
	}
	switch handler := scope.outermost(); handler.role {
	case idleScope:
		return nil
	case unaryScope:
		if st.isAbandoned(handler) {
			return nil
		}
		return handler
	}
	return scope
}

// endScope recycles what a scope has lent.
func (m *machine) endScope(st *state, scope *name, cause *event) {
	m.dropHolder(st, scope, cause)
	for _, l := range st.loans {
		for _, holder := range l.holders {
			if l.kept && holder.role == lendingStream && l.scope.in(scope) {
				m.dropClaim(st, &l, holder, cause)
			}
		}
	}
	st.must = with(st.must, fact{kind: abandoned, name: scope})
}
