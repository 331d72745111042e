package verdict

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"golang.org/x/tools/go/ssa"

	"github.com/rebuf/rebuf/cmd/rebufvet/internal/contract"
	"github.com/rebuf/rebuf/cmd/rebufvet/internal/interp"
)

// UnmatchedName is the kind of Problem that a scoped name with no method is.
const UnmatchedName = "scoped name matches no method"

// findMisuses runs all the code that uses rebuf: handlers as they are served, and then the rest, callers first.
func (c *checker) findMisuses(config *interp.Config) {
	for _, name := range slices.Sorted(maps.Keys(c.methods)) {
		for _, method := range served(c.methods[name]) {
			if config.UsesRebuf(method.Func) {
				c.addMisuses(config.Serve(method, interp.Stack{}))
			}
		}
	}
	roots := config.Roots()
	isCalled := func(fn *ssa.Function) int {
		calls := c.program.CallsOf(fn)
		if fn.Parent() != nil ||
			slices.ContainsFunc(calls, func(call ssa.CallInstruction) bool { return config.UsesRebuf(call.Parent()) }) {
			return 1
		}
		return 0
	}
	slices.SortStableFunc(roots, func(a, b *ssa.Function) int { return isCalled(a) - isCalled(b) })
	for _, fn := range roots {
		if config.NeedsOwnRun(fn) {
			c.addMisuses(config.RunFunction(fn))
		}
	}
	slices.SortStableFunc(c.report.Misuses, func(a, b Problem) int {
		return cmp.Or(strings.Compare(a.File, b.File), a.Line-b.Line)
	})
}

func (c *checker) addMisuses(result *interp.Result) {
	for _, f := range result.Findings {
		if f.Adopted && c.loanFault == nil {
			c.loanFault = &f
		}
		// A received message that outlives its call is a matter for the method's verdict.
		if f.Doubt != "" || f.Kind == interp.Kept && !f.Allocated && result.Served {
			continue
		}
		problem := Problem{Kind: string(f.Kind), Step: c.step(f.At.Pos, f.At.What), Path: c.path(f.Path)}
		isSame := func(other Problem) bool {
			return other.Kind == problem.Kind && other.File == problem.File && other.Line == problem.Line
		}
		if !slices.ContainsFunc(c.report.Misuses, isSame) {
			c.report.Misuses = append(c.report.Misuses, problem)
		}
	}
}

// checkNames reports the scoped names that are neither served nor called, and what could not be read.
func (c *checker) checkNames() {
	known := c.program.GeneratedNames()
	for _, call := range c.in.ClientCalls {
		known[call.Method] = true
	}
	for _, name := range c.connect.Generated {
		known[name] = true
	}
	for name := range c.methods {
		known[name] = true
	}
	for _, scoped := range c.scopes.Names {
		if known[scoped.Name] || len(c.connect.HandWritten) > 0 { // those may have any name
			continue
		}
		what := scoped.Name
		for _, other := range slices.Sorted(maps.Keys(known)) {
			if strings.EqualFold(other, scoped.Name) {
				what += "; did you mean " + other + "?"
			}
		}
		c.report.Misuses = append(c.report.Misuses, Problem{Kind: UnmatchedName, Step: c.step(scoped.Call.Pos(), what)})
	}
	for _, call := range c.scopes.Unread {
		c.addUnchecked(call, "scoped names are not constants", "judge them with -method or -all")
	}
	for _, call := range c.program.Unread {
		c.addUnchecked(call, "service description is not a literal", "its methods were not judged")
	}
}

func (c *checker) addUnchecked(at ssa.Instruction, kind, advice string) {
	c.report.Unchecked = append(c.report.Unchecked, Problem{Kind: kind, Step: c.step(at.Pos(), advice)})
}

// checkContracts reports the user's contracts that name nothing which the program calls.
func (c *checker) checkContracts(contracts contract.Set) {
	var called map[string]bool
	for _, name := range slices.Sorted(maps.Keys(contracts)) {
		claim := contracts[name]
		if claim.File == "" {
			continue
		}
		if called == nil {
			called = c.program.CalledNames()
		}
		if !called[name] {
			at := Step{File: claim.File, Line: claim.Line, What: name}
			problem := Problem{Kind: "contract names nothing that is called", Step: at}
			c.report.Unchecked = append(c.report.Unchecked, problem)
		}
	}
}
