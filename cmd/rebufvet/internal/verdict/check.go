// Package verdict decides what to run in a program, and turns the findings into a report.
package verdict

import (
	"fmt"
	"go/token"
	"maps"
	"slices"
	"strings"

	"golang.org/x/tools/go/ssa"

	"github.com/rebuf/rebuf/cmd/rebufvet/internal/interp"
	"github.com/rebuf/rebuf/cmd/rebufvet/internal/program"
)

// A Request says which methods to judge. The zero Request means the scoped ones.
type Request struct {
	All bool
	// Methods are full names, or their ends from a dot or a slash on.
	Methods []string
	// Progress, if not nil, is told each thing that the check starts to do.
	Progress func(doing string)
}

// A checker makes one Report.
type checker struct {
	Request
	program *program.Program
	in      *interp.Interpreter
	trusted map[string]string
	scopes  program.Scopes
	connect program.Connect
	report  Report

	// These are by the method's full name.
	declared map[string]interp.Mode // what the program's own options lend
	methods  map[string][]*program.Method
	// called has every method that a linked function calls, and is true if anything is found to use that function.
	called map[string]bool
	// callsAny means that the program makes a call whose method is not a constant.
	callsAny bool

	// These report whether a function may lead to a call through a Connect client, and to one of NewScope.
	callsConnect, makesScope func(*ssa.Function) bool
	// spent has the client runs that had too many paths.
	spent map[clientRun]*interp.Result
	// loanFault is a finding in code that is handed Loans, which puts all who hand them over in doubt.
	loanFault *interp.Finding
}

// Check analyses a program. It fails only if the request names a method that the program does not have.
func Check(p *program.Program, assumed Assumptions, request Request) (*Report, error) {
	c := newChecker(p, assumed, request)
	names, err := c.choose()
	if err != nil {
		return nil, err
	}
	c.tell("looking for misuse")
	c.findMisuses(c.in.WithScoped(c.declared))
	c.checkNames()
	c.checkConnect()
	c.checkContracts(assumed.Contracts)
	for i, name := range names {
		c.tell(fmt.Sprintf("judging %d of %d: %s", i+1, len(names), name))
		c.report.Methods = append(c.report.Methods, c.judgeMethod(name))
	}
	if request.All {
		c.tell("judging the safe methods together")
		c.report.Options = c.options()
	}
	return &c.report, nil
}

func newChecker(p *program.Program, assumed Assumptions, request Request) *checker {
	c := &checker{
		Request: request, program: p, in: interp.New(p, assumed.Contracts), trusted: assumed.Trusted,
		scopes: p.Scopes(), connect: p.Connect(),
		declared: map[string]interp.Mode{}, methods: map[string][]*program.Method{}, called: map[string]bool{},
		spent:  map[clientRun]*interp.Result{},
		report: Report{Methods: []Method{}, Misuses: []Problem{}, Unchecked: []Problem{}},
	}
	c.callsConnect, c.makesScope = c.in.Callers(c.connect.ClientMethods), c.in.ScopeMakers()
	for _, scoped := range c.scopes.Names {
		mode := interp.Payloads
		if scoped.Whole {
			mode = interp.Messages
		}
		c.declared[scoped.Name] = max(c.declared[scoped.Name], mode)
	}
	for _, method := range p.Methods {
		c.methods[method.Name] = append(c.methods[method.Name], method)
	}
	for _, call := range c.in.ClientCalls {
		if call.Method != "" {
			c.called[call.Method] = c.called[call.Method] || p.IsUsed(call.Call.Parent())
		} else if !call.Relayed {
			c.callsAny = true
		}
	}
	return c
}

func (c *checker) tell(doing string) {
	if c.Progress != nil {
		c.Progress(doing)
	}
}

func (c *checker) isServed(name string) bool {
	return len(c.methods[name]) > 0 || c.connect.Served[name] != nil
}

// mayBeCalled reports whether a method's calls have to be judged.
func (c *checker) mayBeCalled(name string) bool {
	isUsed, isLinked := c.called[name]
	return isUsed || c.callsAny || isLinked && c.isServed(name)
}

// choose returns the names of the methods to judge, in order.
func (c *checker) choose() ([]string, error) {
	known := slices.Concat(
		slices.Collect(maps.Keys(c.methods)), slices.Collect(maps.Keys(c.connect.Served)),
		slices.Collect(maps.Keys(c.declared)),
	)
	for name, isUsed := range c.called {
		if isUsed {
			known = append(known, name)
		}
	}
	var chosen []string
	for _, want := range c.Methods {
		end := strings.TrimPrefix(want, "/")
		matches := slices.DeleteFunc(slices.Clone(known), func(name string) bool {
			return !strings.HasSuffix(name, "/"+end) && !strings.HasSuffix(name, "."+end)
		})
		if len(matches) == 0 {
			return nil, fmt.Errorf("no served or called method is named %s; -all lists them", want)
		}
		chosen = append(chosen, matches...)
	}
	if len(c.Methods) == 0 {
		chosen = slices.DeleteFunc(known, func(name string) bool {
			// A library links calls of many methods that the user's code never leads to.
			isListed := c.All && (c.isServed(name) || len(c.in.FlowTo(name).Entries) > 0)
			return c.declared[name] == interp.Unscoped && !isListed
		})
	}
	slices.Sort(chosen)
	return slices.Compact(chosen), nil
}

// judgeMethod judges a method under the option that scopes it. One that was asked for is judged under both options.
func (c *checker) judgeMethod(name string) Method {
	method := Method{Name: name, Scoped: c.declared[name] != interp.Unscoped, Served: c.isServed(name), Called: c.called[name]}
	method.Judgement = c.judgeAs(name, max(c.declared[name], interp.Payloads))
	if (c.All || len(c.Methods) > 0) && method.Option == WithScopes {
		// What keeps a payload keeps a part of its message.
		whole := method.Judgement
		whole.Option = WithMessageScopes
		if whole.Verdict != Keeps && whole.Reason != interp.TooManyPaths {
			whole = c.judgeAs(name, interp.Messages)
		}
		method.Messages = &whole
	}
	return method
}

// judgeAs judges a method as if it were given a mode, with the others as they are.
func (c *checker) judgeAs(name string, mode interp.Mode) Judgement {
	scoped := maps.Clone(c.declared)
	scoped[name] = mode
	judge := func() Judgement { return c.judge(scoped, name) }
	j := judge()
	if j.Verdict == Unknown {
		j.Suggested = c.suggest(j, name, judge)
	}
	return j
}

func (c *checker) step(pos token.Pos, what string) Step {
	position := c.program.SSA.Fset.Position(pos)
	return Step{File: position.Filename, Line: position.Line, What: what}
}

func (c *checker) path(steps []interp.Step) []Step {
	var path []Step
	for _, step := range steps {
		path = append(path, c.step(step.Pos, step.What))
	}
	return path
}
