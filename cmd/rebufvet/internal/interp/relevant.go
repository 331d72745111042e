package interp

import (
	"go/types"
	"maps"
	"slices"

	"golang.org/x/tools/go/ssa"

	"github.com/rebuf/rebuf/cmd/rebufvet/internal/program"
)

// Most calls are given no borrowed memory, and can be skipped. This file finds the functions that must be followed
// all the same: those that use rebuf, since they may make a loan or end one, and those that lead to a scoped
// client call, when they are given a scope to borrow from.

// A relevance is a set of functions that includes the callers of its members.
type relevance struct {
	in            *Interpreter
	relevant      map[*ssa.Function]bool
	relevantNames map[string]bool     // of the methods among them
	relevantTypes map[types.Type]bool // that have those methods
}

// callersOf returns the functions that may lead to a call of one of targets.
func (in *Interpreter) callersOf(targets []*ssa.Function) relevance {
	r := relevance{in, map[*ssa.Function]bool{}, map[string]bool{}, map[types.Type]bool{}}
	for _, fn := range targets {
		r.relevant[fn] = true // for where it is a function value
		r.markCallers(fn)
	}
	return r
}

// findRelevant adds the callers of the scoped methods to the functions that use rebuf.
func (c *Config) findRelevant() {
	base := c.usesRebuf
	c.relevance = relevance{c.Interpreter, maps.Clone(base.relevant), maps.Clone(base.relevantNames), maps.Clone(base.relevantTypes)}
	c.plainCalls = map[ssa.Instruction]bool{}
	p := c.Program
	lending := map[ssa.Instruction]bool{}
	for _, call := range c.ClientCalls {
		if c.mayBorrow(call.Reply, c.modeOf(call.Method)) {
			lending[call.Call] = true
			if !call.Relayed && (call.Method != "" || c.flow != nil || p.Written(call.Call.Parent())) {
				c.markRelevant(call.Call.Parent())
			}
		}
	}
	for _, call := range c.ClientCalls {
		c.plainCalls[call.Call] = !lending[call.Call]
	}
}

// modelledByRebuf returns the functions of rebuf's that the program can call and that have a model.
func modelledByRebuf(p *program.Program) []*ssa.Function {
	var found []*ssa.Function
	for _, fn := range p.Functions {
		pkg := program.PackageOf(fn)
		if pkg != nil && pkg.Path() == program.RebufPath && rebufModels[program.FullName(fn)] != nil {
			found = append(found, fn)
		}
	}
	return found
}

// ScopeMakers returns a test of whether a function may lead to a call of NewScope.
func (in *Interpreter) ScopeMakers() func(*ssa.Function) bool {
	return in.Callers(without(in.rebufFunctions, func(fn *ssa.Function) bool { return fn.Name() != "NewScope" }))
}

// Callers returns a test of whether a function may lead to a call of one of targets.
func (in *Interpreter) Callers(targets []*ssa.Function) func(*ssa.Function) bool {
	return in.callersOf(targets).Uses
}

// Uses reports whether fn is in the set. For a Config, that is whether fn uses rebuf or makes a scoped call.
func (r relevance) Uses(fn *ssa.Function) bool { return r.relevant[fn] }

// UsesRebuf reports whether fn may lead to a call of rebuf's that lends memory or ends a loan.
func (in *Interpreter) UsesRebuf(fn *ssa.Function) bool { return in.usesRebuf.relevant[fn] }

// mustEnter reports whether a call of fn has to be followed, when its arguments lead to what is given.
func (m *machine) mustEnter(fn *ssa.Function, given *reach) bool {
	getsScope := m.flow != nil && m.flow.ScopedInRelay
	mayBorrow := given.hasScope || getsScope || m.assumed != nil && m.Program.Owns(program.PackageOf(fn))
	return given.matters() || m.UsesRebuf(fn) || m.relevant[fn] && mayBorrow
}

// modeOf returns what a method lends to a client's call. The empty name may be any method's.
func (c *Config) modeOf(method string) Mode {
	switch {
	case c.client != "" && method == "":
		return c.scoped[c.client]
	case c.client != "" && method != c.client:
		return Unscoped
	case method == "" && len(c.scoped) > 0:
		return slices.Max(slices.Collect(maps.Values(c.scoped)))
	}
	return c.scoped[method]
}

// mayBorrow reports whether a received message, whose type is nil if unknown, can borrow anything.
func (c *typeCache) mayBorrow(message types.Type, mode Mode) bool {
	if message == nil || mode == Unscoped {
		return mode != Unscoped
	}
	fields, ok := program.Deref(message).Underlying().(*types.Struct)
	return !ok || c.hasBorrowedField(fields, mode == Messages)
}

func (r relevance) markRelevant(fn *ssa.Function) {
	if fn == nil || r.relevant[fn] {
		return
	}
	r.relevant[fn] = true
	if fn.Signature.Recv() != nil {
		r.relevantNames[fn.Name()] = true
		r.relevantTypes[r.in.canon(fn.Signature.Recv().Type())] = true
	}
	r.markRelevant(fn.Parent())
	r.markCallers(fn)
}

func (r relevance) markCallers(fn *ssa.Function) {
	for _, call := range r.in.Program.CallsOf(fn) {
		caller := call.Parent()
		// A method value, such as scope.Alloc, is a wrapper that counts as rebuf's.
		isRebufs := r.in.Program.IsRebuf(program.PackageOf(caller)) && (caller.Object() == nil || caller.Object() != fn.Object())
		if !r.relevant[caller] && !isRebufs && r.isWorthMarking(call, fn) {
			r.markRelevant(caller)
		}
	}
}

// isWorthMarking reports whether a call that may run fn makes its caller relevant. Other modules
// call every reader and callback there is, so there that is left to what the run passes them.
func (r relevance) isWorthMarking(call ssa.CallInstruction, fn *ssa.Function) bool {
	common := call.Common()
	if common.StaticCallee() != nil {
		return true
	}
	if !r.in.Program.Owns(program.PackageOf(call.Parent())) {
		return common.IsInvoke() && passesScope(common.Signature()) && !r.in.Program.Owns(program.PackageOf(fn))
	}
	targets := r.in.Program.TargetsOf(common.Value)
	if targets.Guessed {
		return passesScope(common.Signature())
	}
	return slices.Contains(targets.Functions, fn) ||
		common.IsInvoke() && slices.ContainsFunc(targets.Types, func(t types.Type) bool {
			return types.Identical(t, fn.Signature.Recv().Type())
		})
}

// passesScope reports whether a function is given a context, a scope, or something that has a context.
func passesScope(signature *types.Signature) bool {
	for parameter := range signature.Params().Variables() {
		t := parameter.Type()
		if isContext(t) || program.IsNamed(program.Deref(t), program.RebufPath, "Scope") ||
			methodNamed(t, "Context") != nil {
			return true
		}
	}
	return false
}
