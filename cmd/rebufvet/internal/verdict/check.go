// Package verdict decides what to run in a program, and turns the findings into a report.
package verdict

import (
	"fmt"
	"go/token"
	"maps"
	"slices"
	"strings"

	"golang.org/x/tools/go/ssa"

	"github.com/rebuf/rebuf/cmd/rebufvet/internal/contract"
	"github.com/rebuf/rebuf/cmd/rebufvet/internal/interp"
	"github.com/rebuf/rebuf/cmd/rebufvet/internal/program"
)

// A Request says which methods to judge. The zero Request means the scoped ones.
type Request struct {
	All bool
	// Method is one method's full name, or the end of that from a dot or a slash on.
	Method string
}

type checker struct {
	program  *program.Program
	in       *interp.Interpreter
	scopes   program.Scopes
	declared map[string]interp.Mode
	methods  map[string][]*program.Method
	connect  program.Connect
	// callsConnect reports whether a function may make a call through a Connect client.
	callsConnect func(*ssa.Function) bool
	report       Report
	// loanFault is a finding in code that is handed Loans, which puts all who hand them over in doubt.
	loanFault *interp.Finding
}

// Check analyses a program. It fails only if the request names no method.
func Check(p *program.Program, contracts contract.Set, request Request) (*Report, error) {
	c := &checker{
		program: p, in: interp.New(p, contracts), scopes: p.Scopes(), connect: p.Connect(),
		declared: map[string]interp.Mode{}, methods: map[string][]*program.Method{},
		report: Report{Methods: []Method{}, Misuses: []Problem{}, Unchecked: []Problem{}},
	}
	c.callsConnect = c.in.Callers(c.connect.ClientMethods)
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
	names, err := c.choose(request)
	if err != nil {
		return nil, err
	}
	declared := c.in.WithScoped(c.declared)
	c.findMisuses(declared)
	c.checkNames()
	c.checkConnect()
	c.checkContracts(contracts)
	for _, name := range names {
		c.report.Methods = append(c.report.Methods, c.judgeMethod(declared, name, request))
	}
	if request.All {
		c.report.Options = c.options()
	}
	return &c.report, nil
}

func (c *checker) choose(request Request) ([]string, error) {
	registered := slices.AppendSeq(slices.Collect(maps.Keys(c.methods)), maps.Keys(c.connect.Served))
	slices.Sort(registered)
	names := slices.DeleteFunc(slices.Compact(registered), func(name string) bool {
		if want := request.Method; want != "" {
			want = strings.TrimPrefix(want, "/")
			return !strings.HasSuffix(name, "/"+want) && !strings.HasSuffix(name, "."+want)
		}
		return !request.All && c.declared[name] == interp.Unscoped
	})
	if request.Method != "" && len(names) == 0 {
		return nil, fmt.Errorf("no registered method is named %s; -all lists them", request.Method)
	}
	return names, nil
}

func (c *checker) judgeMethod(declared *interp.Config, name string, request Request) Method {
	method := Method{Name: name, Scoped: c.declared[name] != interp.Unscoped}
	if method.Scoped {
		method.Judgement = c.judge(declared, name, c.declared[name])
	} else {
		method.Judgement = c.judgeAs(name, interp.Payloads)
	}
	if request != (Request{}) && method.Option == WithScopes {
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
	return c.judge(c.in.WithScoped(scoped), name, mode)
}

// options returns the methods to scope. A name also scopes the calls that other handlers make
// to that method, so those that are safe one by one are judged again together.
func (c *checker) options() *Options {
	chosen := map[string]interp.Mode{}
	for _, method := range c.report.Methods {
		for _, j := range []*Judgement{&method.Judgement, method.Messages} {
			if j != nil && j.Verdict == Safe && slices.ContainsFunc(c.methods[method.Name], isImplemented) {
				chosen[method.Name] = modeOf(j.Option)
			}
		}
	}
	names := slices.Sorted(maps.Keys(chosen))
	for settled := !c.isCalled(chosen); !settled; {
		settled = !c.demote(chosen)
	}
	options := &Options{Scopes: []string{}, MessageScopes: []string{}, LeftOut: []string{}}
	for _, name := range names {
		switch chosen[name] {
		case interp.Messages:
			options.MessageScopes = append(options.MessageScopes, name)
		case interp.Payloads:
			options.Scopes = append(options.Scopes, name)
		case interp.Unscoped:
			options.LeftOut = append(options.LeftOut, name)
		}
	}
	return options
}

func isImplemented(method *program.Method) bool { return !method.Unimplemented() }

// isCalled reports whether the program may be a client of any of the methods.
func (c *checker) isCalled(methods map[string]interp.Mode) bool {
	return slices.ContainsFunc(c.program.ClientCalls(), func(call program.ClientCall) bool {
		return methods[call.Method] != interp.Unscoped || call.Method == "" && c.program.Written(call.Call.Parent())
	})
}

// demote lends less to each method that is not safe beside the others, and reports whether there was one.
func (c *checker) demote(chosen map[string]interp.Mode) bool {
	scoped := maps.Clone(c.declared)
	maps.Copy(scoped, chosen)
	together := c.in.WithScoped(scoped)
	demoted := false
	for _, name := range slices.Sorted(maps.Keys(chosen)) {
		callsOthers := slices.ContainsFunc(c.methods[name], func(m *program.Method) bool { return together.Uses(m.Func) })
		if !callsOthers || c.judge(together, name, chosen[name]).Verdict == Safe {
			continue
		}
		demoted = true
		chosen[name]--
		if chosen[name] == interp.Unscoped {
			delete(chosen, name)
		}
	}
	return demoted
}

func modeOf(option string) interp.Mode {
	if option == WithMessageScopes {
		return interp.Messages
	}
	return interp.Payloads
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
