package interp

import (
	"go/token"
	"slices"
	"strings"

	"golang.org/x/tools/go/ssa"
)

// This file turns an event into the lines of the user's code that a report shows.

func (m *machine) origin(n *name) Step {
	what := map[role]string{
		messageLoan: "received", allocLoan: "allocated", adoptedLoan: "received with its Loan",
		bufferLoan: "the Buffer is obtained", bufferHandle: "the Buffer is obtained", loanHandle: "the Loan is obtained",
	}[n.role]
	if n.built {
		what = "built in a scope"
	}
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
				what = "passed to " + ShortName(callee)
			} else if callee != nil && callee.Syntax() != nil && !strings.HasPrefix(callee.Name(), "Get") {
				what += ", in " + ShortName(callee)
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

// callsTo returns the calls in the user's code that are active at an event, the innermost first.
func (m *machine) callsTo(e *event) []ssa.CallInstruction {
	var calls []ssa.CallInstruction
	for s := (&stack{e.site, e.stack}); s != nil; s = s.caller {
		call, isCall := s.site.(ssa.CallInstruction)
		if isCall && m.Program.Written(call.Parent()) {
			calls = append(calls, call)
		}
	}
	return calls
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

// ShortName returns a name for reports, such as "(*kv.Store).Put".
func ShortName(fn *ssa.Function) string {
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

// atExit returns an event at the latest return in the user's code.
func (m *machine) atExit(st *state, what, doubt string) *event {
	e := *m.event(nil, what, doubt)
	if st.exit != nil {
		e.site, e.stack = st.exit.site, st.exit.stack
	}
	return intern(m.events, e)
}
