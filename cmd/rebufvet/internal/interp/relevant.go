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
	c.lendingCalls = map[ssa.Instruction]bool{}
	p := c.Program
	for _, fn := range p.Functions {
		pkg := program.PackageOf(fn)
		if pkg != nil && pkg.Path() == program.RebufPath && rebufModels[program.FullName(fn)] != nil {
			c.markCallers(fn)
		}
	}
	for _, call := range c.clientCalls {
		fn := call.Call.Parent()
		mode := c.modeOf(call.Method)
		if (call.Method != "" || p.Written(fn)) && c.mayBorrow(call.Reply, mode) {
			c.markRelevant(fn)
			c.lendingCalls[call.Call] = true
		}
	}
}

// modeOf returns what a method lends. The empty name may be any method's.
func (c *Config) modeOf(method string) Mode {
	if method == "" && len(c.scoped) > 0 {
		return slices.Max(slices.Collect(maps.Values(c.scoped)))
	}
	return c.scoped[method]
}

// mayBorrow reports whether a received message, whose type is nil if unknown, can borrow anything.
func (c *Config) mayBorrow(message types.Type, mode Mode) bool {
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
	}
	c.markRelevant(fn.Parent())
	c.markCallers(fn)
}

func (c *Config) markCallers(fn *ssa.Function) {
	for _, call := range c.Program.CallsOf(fn) {
		caller, common := call.Parent(), call.Common()
		isFollowed := c.Program.Owns(program.PackageOf(caller)) || caller.Syntax() == nil && caller.Name() != "init"
		if isFollowed && (common.StaticCallee() != nil || passesScope(common.Signature())) {
			c.markRelevant(caller)
		}
	}
}

// passesScope reports whether a function is given a context or a scope. Through an interface or
// a function value, that is taken to be the only way to reach the caller's.
func passesScope(signature *types.Signature) bool {
	for parameter := range signature.Params().Variables() {
		if isContext(parameter.Type()) || program.IsNamed(program.Deref(parameter.Type()), program.RebufPath, "Scope") {
			return true
		}
	}
	return false
}
