package interp

import (
	"go/types"
	"maps"
	"slices"

	"golang.org/x/tools/go/ssa"

	"github.com/rebuf/rebuf/cmd/rebufvet/internal/program"
)

// findRelevant finds the functions that must be followed even if no loan is passed to them,
// since they may make one, end one, or abandon the call with nothing but its context.
func (c *Config) findRelevant() {
	c.relevant, c.relevantNames = map[*ssa.Function]bool{}, map[string]bool{}
	c.relevantTypes, c.plainCalls = map[types.Type]bool{}, map[ssa.Instruction]bool{}
	p := c.Program
	for _, fn := range c.rebufFunctions {
		c.relevant[fn] = true // for where it is a function value
		c.markCallers(fn)
	}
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

// Callers returns a test of whether a function may lead to a call of one of targets, in the
// same way as Config.Uses.
func (in *Interpreter) Callers(targets []*ssa.Function) func(*ssa.Function) bool {
	c := &Config{
		Interpreter: in, relevant: map[*ssa.Function]bool{},
		relevantNames: map[string]bool{}, relevantTypes: map[types.Type]bool{},
	}
	for _, fn := range targets {
		c.markCallers(fn)
	}
	return c.Uses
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

func (c *Config) markRelevant(fn *ssa.Function) {
	if fn == nil || c.relevant[fn] {
		return
	}
	c.relevant[fn] = true
	if fn.Signature.Recv() != nil {
		c.relevantNames[fn.Name()] = true
		c.relevantTypes[c.canon(fn.Signature.Recv().Type())] = true
	}
	c.markRelevant(fn.Parent())
	c.markCallers(fn)
}

func (c *Config) markCallers(fn *ssa.Function) {
	for _, call := range c.Program.CallsOf(fn) {
		caller := call.Parent()
		// A method value, such as scope.Alloc, is a wrapper that counts as rebuf's.
		isRebufs := c.Program.IsRebuf(program.PackageOf(caller)) && (caller.Object() == nil || caller.Object() != fn.Object())
		if !c.relevant[caller] && !isRebufs && c.isWorthMarking(call, fn) {
			c.markRelevant(caller)
		}
	}
}

// isWorthMarking reports whether a call that may run fn makes its caller relevant. Other modules
// call every reader and callback there is, so there that is left to what the run passes them.
func (c *Config) isWorthMarking(call ssa.CallInstruction, fn *ssa.Function) bool {
	common := call.Common()
	if common.StaticCallee() != nil {
		return true
	}
	if !c.Program.Owns(program.PackageOf(call.Parent())) {
		return common.IsInvoke() && passesScope(common.Signature()) && !c.Program.Owns(program.PackageOf(fn))
	}
	targets := c.Program.TargetsOf(common.Value)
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
