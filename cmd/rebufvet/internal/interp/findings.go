package interp

import (
	"cmp"
	"go/token"
	"go/types"
	"slices"
	"strings"
)

// This file turns events into findings. A finding is a fault if every event in it is certain, and a doubt otherwise.

const (
	usedLate     = "used too late"
	notWaitedFor = "passed to a goroutine or a callback that is not waited for"
)

type findingKey struct {
	kind      Kind
	at, cause token.Pos
	doubt     string
}

// report adds a finding once, with the origin of its loan, if it has one, at the start of its path.
func (m *machine) report(f Finding, loan *name, cause token.Pos) {
	m.effects++
	if slices.ContainsFunc(m.replaced, func(n *name) bool { return n == loan || n.older == loan }) && loan != nil {
		f.Doubt = cmp.Or(f.Doubt, replacedParts)
	}
	key := findingKey{f.Kind, f.At.Pos, cause, f.Doubt}
	if m.reported[key] {
		return
	}
	m.reported[key] = true
	if loan != nil {
		f.Path = slices.Insert(f.Path, 0, m.origin(loan))
		f.Scoped = loan.role == messageLoan || loan.role == allocLoan || loan.built || f.Kind == Kept
		f.Reply = loan.reply
		f.Adopted = loan.role == adoptedLoan
		f.Allocated = loan.role != messageLoan && f.Kind == Kept
	}
	m.result.Findings = append(m.result.Findings, f)
}

// reportUnclear reports something that the run cannot follow, whichever loans it may concern.
func (m *machine) reportUnclear(at *event) {
	path := m.pathTo(at)
	f := Finding{Kind: Unclear, Doubt: at.doubt, Path: path, At: path[len(path)-1], Calls: m.callsTo(at), Scoped: true}
	m.report(f, nil, token.NoPos)
}

func kindOf(expiry *event) Kind {
	switch {
	case strings.HasSuffix(expiry.what, "Close"):
		return AfterClose
	case strings.HasSuffix(expiry.what, "Recv"), strings.HasSuffix(expiry.what, "call ends"):
		return Kept
	}
	return LateUse
}

// reportLateUse reports that a loan is used after it has expired.
func (m *machine) reportLateUse(loan *name, expiry, use *event) {
	cause, path := m.stepOf(expiry), m.pathTo(use)
	f := Finding{Kind: kindOf(expiry), Doubt: cmp.Or(expiry.doubt, use.doubt), At: path[len(path)-1], Calls: m.callsTo(use)}
	if f.Kind == LateUse && strings.HasPrefix(use.what, "used after this return") {
		f.Kind = EarlyRelease
	}
	f.Path = slices.Insert(path, 0, cause)
	m.report(f, loan, cause.Pos)
}

// reportExposure reports that a loan has expired while other code could use it.
func (m *machine) reportExposure(e exposure, expiry *event) {
	cause, path := m.stepOf(expiry), m.pathTo(e.at)
	f := Finding{Kind: kindOf(expiry), Doubt: cmp.Or(e.at.doubt, expiry.doubt), At: path[len(path)-1], Calls: m.callsTo(e.at)}
	if e.task != nil {
		if slices.Contains(m.gathered, e.task) {
			f.Doubt = cmp.Or(f.Doubt, unprovenWait)
		}
		launched := &event{site: e.task.site, stack: e.task.stack, what: notWaitedFor}
		start := m.stepOf(launched)
		f.Path = []Step{start, cause, f.At}
		m.report(f, e.loan, cause.Pos)
		return
	}
	f.Path = slices.Concat(path, []Step{cause})
	if e.place != nil {
		reading := m.Program.ReadingOf(e.place, func(t types.Type) bool {
			return m.borrows(t, e.loan.whole)
		})
		if e.loan.whole {
			reading.Use = cmp.Or(reading.Use, reading.Glance) // the structs are borrowed too
		}
		if e.loan.built {
			reading.Use = cmp.Or(reading.Use, reading.Load)
		}
		if reading.Use != nil {
			f.Path = append(f.Path, Step{positionOf(reading.Use), "used from " + e.place.Name()})
		} else if reading.Glance != nil {
			f.Doubt = cmp.Or(f.Doubt, "it is kept, though the code that was found reads nothing borrowed from there")
		}
	}
	m.report(f, e.loan, cause.Pos)
}

func (m *machine) reportStaleHandle(handle ref, use *event) {
	cause, path := m.stepOf(handle.expiry), m.pathTo(use)
	f := Finding{Kind: LateUse, Doubt: cmp.Or(handle.expiry.doubt, use.doubt), At: path[len(path)-1]}
	if use.what == "released again" {
		f.Kind = SecondRelease
	}
	f.Path = slices.Insert(path, 0, cause)
	m.report(f, handle.name, cause.Pos)
}

func (m *machine) reportFrozenWrite(l *loan, write *event) {
	cause, path := m.stepOf(l.frozen), m.pathTo(write)
	f := Finding{Kind: FrozenWrite, Doubt: cmp.Or(l.frozen.doubt, write.doubt), At: path[len(path)-1]}
	f.Path = slices.Insert(path, 0, cause)
	m.report(f, l.name, cause.Pos)
}
