package interp

import "testing"

// A lent is a state in which a scope has lent some bytes, which a variable holds.
type lent struct {
	*machine
	st          *state
	scope, loan *name
}

func lendBytesTo(m *machine, st *state) lent {
	l := lent{m, st, m.name(identity{role: ownScope}, nil), m.name(identity{role: messageLoan}, nil)}
	bytes := m.lend(st, l.loan, l.scope, l.scope)
	bytes.bytes = true
	st.hold(refer(bytes))
	return l
}

func (l lent) use()   { l.read(l.st, nil, l.st.held()) }
func (l lent) share() { l.store(l.st, nil, refer(outside), l.st.held()) }
func (l lent) pass()  { l.escape(l.st, nil, l.st.held(), share{doubt: "it is not followed"}) }
func (l lent) close() { l.endScope(l.st, l.scope, l.event(nil, "expires at Close", "")) }
func (l lent) drop()  { l.abandon(l.st, l.scope) }
func (l lent) keep()  { l.keepLoan(l.st, &call{}, l.loan) }

func (l lent) release() {
	l.dropHolder(l.st, l.name(identity{role: loanHandle}, nil), l.event(nil, "released", ""))
}

// outcome sums up a result as "clean", "doubt" or "fault".
func outcome(result *Result) string {
	switch {
	case result.HasFault():
		return "fault"
	case len(result.Findings) > 0:
		return "doubt"
	}
	return "clean"
}

func TestLifeOfALoan(t *testing.T) {
	type steps []func(lent)
	for _, c := range []struct {
		name  string
		steps steps
		want  string
	}{
		{"used in time", steps{lent.use, lent.close}, "clean"},
		{"used too late", steps{lent.close, lent.use}, "fault"},
		{"shared, and never expires", steps{lent.share}, "clean"},
		{"shared when it expires", steps{lent.share, lent.close}, "fault"},
		{"shared after it has expired", steps{lent.close, lent.share}, "fault"},
		{"passed to unknown code", steps{lent.pass, lent.close}, "doubt"},
		{"abandoned in time", steps{lent.share, lent.drop, lent.close, lent.use}, "clean"},
		{"abandoned too late", steps{lent.close, lent.drop, lent.use}, "fault"},
		{"kept", steps{lent.keep, lent.close, lent.use, lent.release}, "clean"},
		{"released before the scope ends", steps{lent.keep, lent.release, lent.use, lent.close}, "clean"},
		{"used after both have let go", steps{lent.keep, lent.close, lent.release, lent.use}, "fault"},
	} {
		l := lendBytesTo(emptyMachine())
		for _, step := range c.steps {
			step(l)
		}
		if got := outcome(l.result); got != c.want {
			t.Errorf("%s: got %s, want %s", c.name, got, c.want)
		}
	}
}

func TestALoanThatExpiresOnOnePathIsStaleAfterTheJoin(t *testing.T) {
	open := lendBytesTo(emptyMachine())
	closed := open
	closed.st = open.st.clone()
	closed.close()
	open.st.absorb(closed.st)
	open.use()
	if got := outcome(open.result); got != "fault" {
		t.Errorf("got %s, want a fault", got)
	}
}
