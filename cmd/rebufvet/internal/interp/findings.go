package interp

import (
	"cmp"
	"go/token"
	"go/types"
	"slices"
	"strings"

	"golang.org/x/tools/go/ssa"
)

// A Result is what one run found.
type Result struct {
	Findings []Finding
	// Assumptions are what the run took on trust.
	Assumptions []string
	// Served means that the run was of a method.
	Served bool
	// Lent means that a scope lent something.
	Lent bool
	// ReturnsLoan means that the response may hold borrowed memory.
	ReturnsLoan bool
	// NeedsHandler means that a stand-in could not take the handler's place.
	NeedsHandler bool
	// HandsOver means that a kept message left the run together with its Loan.
	HandsOver bool
}

// IsClean reports whether the run found nothing that bears on a verdict.
func (r *Result) IsClean() bool {
	return !r.NeedsHandler && !slices.ContainsFunc(r.Findings, func(f Finding) bool { return f.Doubt == "" || f.Scoped || f.Adopted })
}

func (r *Result) isSpent() bool {
	return slices.ContainsFunc(r.Findings, func(f Finding) bool { return f.Doubt == TooManyPaths })
}

// doubted puts the faults of a quick run in doubt.
func (r *Result) doubted() *Result {
	for i, f := range r.Findings {
		r.Findings[i].Doubt = cmp.Or(f.Doubt, "there are too many paths to tell whether this one can be taken")
	}
	return r
}

func (f Finding) isFault() bool { return f.Doubt == "" }

func (r *Result) assume(assumption string) { r.Assumptions = with(r.Assumptions, assumption) }

// A Kind is a kind of fault.
type Kind string

// The kinds, as reports name them.
const (
	LateUse       Kind = "use after release"
	SecondRelease Kind = "second release"
	FrozenWrite   Kind = "write after Freeze"
	EarlyRelease  Kind = "release before the response is encoded"
	AfterClose    Kind = "use after Close"
	Kept          Kind = "use after the call or the next Recv"
	Unclear       Kind = "unclear"
)

// A Finding is a fault, or something that may be one.
type Finding struct {
	Kind Kind
	// Doubt says why it may not be a fault. It is empty if it is one.
	Doubt string
	// Path leads from where the memory came from to the fault. At is its step that is to blame.
	Path []Step
	At   Step
	// Scoped means that it is about memory that a scope lent, or may be.
	Scoped bool
	// Adopted means that it is about a Loan that came from other code.
	Adopted bool
	// Allocated means that it is about memory from Alloc or Hold.
	Allocated bool
}

// A Step is something that happens in the source.
type Step struct {
	Pos  token.Pos
	What string
}

const usedLate = "used too late"

type findingKey struct {
	kind      Kind
	at, cause token.Pos
	doubt     string
}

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
		f.Scoped = loan.role == messageLoan || loan.role == allocLoan || f.Kind == Kept
		f.Adopted = loan.role == adoptedLoan
		f.Allocated = loan.role != messageLoan && f.Kind == Kept
	}
	m.result.Findings = append(m.result.Findings, f)
}

func (m *machine) reportUnclear(at *event) {
	path := m.pathTo(at)
	m.report(Finding{Kind: Unclear, Doubt: at.doubt, Path: path, At: path[len(path)-1], Scoped: true}, nil, token.NoPos)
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

func (m *machine) reportLateUse(loan *name, expiry, use *event) {
	cause, path := m.stepOf(expiry), m.pathTo(use)
	f := Finding{Kind: kindOf(expiry), Doubt: cmp.Or(expiry.doubt, use.doubt), At: path[len(path)-1]}
	if f.Kind == LateUse && strings.HasPrefix(use.what, "used after this return") {
		f.Kind = EarlyRelease
	}
	f.Path = slices.Insert(path, 0, cause)
	m.report(f, loan, cause.Pos)
}

// reportExposure reports that a loan has expired while other code could use it.
func (m *machine) reportExposure(e exposure, expiry *event) {
	cause, path := m.stepOf(expiry), m.pathTo(e.at)
	f := Finding{Kind: kindOf(expiry), Doubt: cmp.Or(e.at.doubt, expiry.doubt), At: path[len(path)-1]}
	if e.task != nil {
		if slices.Contains(m.gathered, e.task) {
			f.Doubt = cmp.Or(f.Doubt, unprovenWait)
		}
		start := m.stepOf(&event{site: e.task.site, stack: e.task.stack, what: "passed to a goroutine or a callback that is not waited for"})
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

func (m *machine) origin(n *name) Step {
	what := map[role]string{
		messageLoan: "received", allocLoan: "allocated", adoptedLoan: "received with its Loan",
		bufferLoan: "the Buffer is obtained", bufferHandle: "the Buffer is obtained", loanHandle: "the Loan is obtained",
	}[n.role]
	return m.stepOf(&event{site: n.site, stack: n.stack, what: what})
}

// stepOf returns the innermost place in the user's code at which an event happens.
func (m *machine) stepOf(e *event) Step {
	path := m.pathTo(e)
	return Step{path[len(path)-1].Pos, e.what}
}

// pathTo returns the calls in the user's code that lead to an event, and then the event.
func (m *machine) pathTo(e *event) []Step {
	var path []Step
	what, callee := e.what, (*ssa.Function)(nil)
	for s := (&stack{e.site, e.stack}); s != nil; s = s.caller {
		if s.site == nil {
			continue
		}
		fn := s.site.Parent()
		if m.Program.Written(fn) {
			if len(path) > 0 {
				what = "passed to " + shortName(callee)
			} else if callee != nil && callee.Syntax() != nil && !strings.HasPrefix(callee.Name(), "Get") {
				what += ", in " + shortName(callee)
			}
			path = append(path, Step{positionOf(s.site), what})
		}
		if fn.Syntax() != nil {
			callee = fn
		}
	}
	if len(path) == 0 {
		return []Step{m.outsideStep(e)}
	}
	slices.Reverse(path)
	return path
}

// outsideStep places an event that happens in none of the user's functions, such as a unary request's receipt.
func (m *machine) outsideStep(e *event) Step {
	if e.site != nil && e.site.Parent().Syntax() != nil {
		return Step{positionOf(e.site), e.what}
	}
	if m.entry == nil {
		return Step{m.fallback, e.what}
	}
	if m.entry.Object() != nil {
		return Step{m.entry.Object().Pos(), e.what}
	}
	return Step{m.entry.Pos(), e.what}
}

func shortName(fn *ssa.Function) string {
	if fn.Parent() != nil {
		return "a function literal"
	}
	if fn.Origin() != nil {
		fn = fn.Origin()
	}
	if fn.Pkg == nil {
		return fn.Name()
	}
	return strings.ReplaceAll(fn.String(), fn.Pkg.Pkg.Path(), fn.Pkg.Pkg.Name())
}

// positionOf returns an instruction's position, or that of the nearest one that has any.
func positionOf(instr ssa.Instruction) token.Pos {
	instrs := instr.Block().Instrs
	at := slices.Index(instrs, instr)
	for distance := range instrs {
		for _, i := range []int{at + distance, at - distance} {
			if i >= 0 && i < len(instrs) && instrs[i].Pos().IsValid() {
				return instrs[i].Pos()
			}
		}
	}
	return instr.Parent().Pos()
}
