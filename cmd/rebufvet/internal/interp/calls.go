package interp

import (
	"fmt"
	"go/types"
	"slices"

	"golang.org/x/tools/go/ssa"

	"github.com/rebuf/rebuf/cmd/rebufvet/internal/program"
)

// This file decides what to do with a call: run a model of the function, follow it into its source, or skip it.
// Skipping is always safe, because everything that the function is given then escapes with a doubt.

// A call is one that is being made.
type call struct {
	site      ssa.Instruction
	signature *types.Signature
	args      []*value // the receiver first
	index     int      // among the calls that one site makes
	isIdle    bool     // the function is given no loan, and leads to no use of rebuf
	fills     bool     // its contract says that it writes to its byte slices, which a reader may do for it
}

func (c *call) with(args ...*value) *call {
	other := *c
	other.args = args
	return &other
}

// operands returns a call's function or interface, then its arguments.
func (m *machine) operands(st *state, common *ssa.CallCommon) []*value {
	callee := scalar
	if _, isBuiltin := common.Value.(*ssa.Builtin); !isBuiltin {
		callee = m.eval(st, common.Value)
	}
	return append([]*value{callee}, m.evalAll(st, common.Args)...)
}

// callInstruction runs a call, a go or a defer whose operands have been evaluated.
func (m *machine) callInstruction(st *state, instr ssa.CallInstruction, operands []*value) []*state {
	common := instr.Common()
	c := &call{site: instr, signature: common.Signature(), args: m.withAssumedScope(instr, operands)}
	if common.IsInvoke() {
		return m.invoke(st, c, common.Value.Type(), common.Method)
	}
	if _, isBuiltin := common.Value.(*ssa.Builtin); isBuiltin {
		return m.returns(st, m.builtin(st, c.with(operands[1:]...), common))
	}
	return callFirst(m, st, c)
}

// alternatives runs each of several things that a call may do, on its own copy of st.
func alternatives[T any](m *machine, st *state, choices []T, run func(*state, T) []*state) []*state {
	var ends []*state
	for i, choice := range choices {
		start := st
		if i < len(choices)-1 {
			start = st.clone()
		}
		ends = append(ends, run(start, choice)...)
	}
	return m.merge(ends)
}

// callFirst calls its first argument with the rest.
func callFirst(m *machine, st *state, c *call) []*state {
	callees, c := without(c.args[0].refs, ref.isNil), c.with(c.args[1:]...)
	if len(callees) == 0 {
		return m.skip(st, c, "a function that seems to be nil")
	}
	return alternatives(m, st, callees, func(st *state, callee ref) []*state {
		content := st.heap[callee.name].content
		switch {
		case callee.kind == functionRef:
			return m.callFunction(st, c, callee.origin.(*ssa.Function), nil)
		case callee.is(closure) && content != nil:
			return m.callFunction(st, c, callee.name.fn, content.parts)
		case callee.is(model) && content != nil:
			return callee.name.run(m, st, c.with(append([]*value{content}, c.args...)...))
		case callee.isForeign():
			return m.callForeign(st, c, callee)
		}
		return m.skip(st, c.with(append([]*value{refer(callee)}, c.args...)...), "a function value")
	})
}

// maxTargets is the most functions that one call is followed into.
const maxTargets = 40

// callForeign calls a function value that the run did not make.
func (m *machine) callForeign(st *state, c *call, callee ref) []*state {
	matters := m.matters(st, c)
	if !matters && (c.site == nil || !m.relevant[c.site.Parent()]) {
		return m.skip(st, c, "")
	}
	targets := m.targetsOf(callee, c.signature)
	functions := targets.Functions
	if !matters && !slices.ContainsFunc(functions, m.Uses) || len(functions) == 0 || len(functions) > maxTargets {
		return m.skip(st, c, "a function value")
	}
	if targets.Open {
		functions = with(functions, nil)
	}
	return alternatives(m, st, functions, func(st *state, fn *ssa.Function) []*state {
		if fn == nil {
			return m.skip(st, c, "a function from outside the program")
		}
		var captured []*value
		for _, variable := range fn.FreeVars {
			captured = append(captured, m.unknown(variable.Type(), callee.kind))
		}
		defer m.guess(targets.Guessed && len(functions) > 1)()
		return m.callFunction(st, c, fn, captured)
	})
}

func (m *machine) targetsOf(r ref, t types.Type) *program.Targets {
	if r.origin == nil {
		return m.Program.Guess(t)
	}
	return m.Program.TargetsOf(r.origin)
}

// guess puts what follows in doubt, if guessed is true, until its result is called.
func (m *machine) guess(guessed bool) (end func()) {
	before := m.guesses
	if guessed {
		m.guesses++
	}
	return func() { m.guesses = before }
}

// matters reports whether a call is given anything that has to be followed.
func (m *machine) matters(st *state, c *call) bool {
	return m.reach(st, tuple(c.args...), nil).matters()
}

// callFunction calls a known function. Captured has the values of its free variables.
func (m *machine) callFunction(st *state, c *call, fn *ssa.Function, captured []*value) []*state {
	c = c.with(c.args...)
	c.signature = fn.Signature
	if run := m.modelOf(st, c, fn); run != nil {
		name := program.FullName(fn)
		if m.Contracts[name] != nil || libraryModels[name] != nil && m.isOnRoute(c) {
			m.noteSkippedContext(st, c, m.isOnRoute(c))
		}
		return run(m, st, c)
	}
	all := c.with(slices.Concat(c.args, captured)...)
	given := m.reach(st, tuple(all.args...), nil)
	isGivenContext := slices.ContainsFunc(tuple(all.args...).flat().refs, ref.leadsToScope)
	switch {
	case fn.Blocks == nil || len(fn.Params) != len(c.args):
		return m.skipFunction(st, all, fn)
	case !m.mustEnter(fn, given) && !m.mustFollow(st, fn):
		return m.callIdle(st, c, fn, captured, len(given.objects) > 0 || isGivenContext)
	case isSealed(fn):
		return m.skipFunction(st, all, fn)
	}
	return m.callSummarized(st, c, fn, captured)
}

// HasModel reports whether the function of this full name has a model, which a contract cannot replace.
func HasModel(name string) bool {
	return rebufModels[name] != nil || clientModels[name] != nil || libraryModels[name] != nil
}

// mustFollow reports whether fn may recover from a panic, or start one that matters.
func (m *machine) mustFollow(st *state, fn *ssa.Function) bool {
	if st.panicking != nil {
		return callsRecover(fn)
	}
	return len(st.exposures) > 0 && m.Program.Written(fn) && m.mayRecover() && m.layoutOf(fn).panics
}

func isSealed(fn *ssa.Function) bool {
	pkg := program.PackageOf(fn)
	return pkg != nil && fn.Syntax() != nil && program.IsSealed(pkg.Path())
}

// skip stands in for a call that is not followed. Callee describes it, if what it is given may matter.
func (m *machine) skip(st *state, c *call, callee string) []*state {
	m.noteSkippedContext(st, c, m.isOnRoute(c) && !c.isIdle)
	args := tuple(c.args...)
	for _, arg := range c.args {
		m.read(st, c.site, refer(without(arg.refs, func(r ref) bool { return !r.isBorrowed() })...))
	}
	doubt := "code that was not followed can reach this memory"
	if m.matters(st, c) {
		doubt = fmt.Sprintf("%s cannot be followed, and has no contract", callee)
	}
	m.escape(st, c.site, args, share{doubt: doubt})
	return m.returns(st, m.unknown(resultType(c.signature), unseenRef))
}

// skipLibrary is skip for a function that is not the user's. A context that it returns
// is taken to have the values of one that it was given.
func (m *machine) skipLibrary(st *state, c *call, callee string) []*state {
	m.skip(st, c, callee)
	contexts := without(tuple(c.args...).flat().refs, func(r ref) bool { return r.kind != contextRef })
	return m.returns(st, build(resultType(c.signature), func(t types.Type) *value {
		if isContext(t) && len(contexts) > 0 {
			return withCancellation(refer(contexts...), unknownCancellation)
		}
		return m.unknown(t, unseenRef)
	}))
}

// skipFunction is skip or skipLibrary, as suits fn.
func (m *machine) skipFunction(st *state, c *call, fn *ssa.Function) []*state {
	if m.Program.Owns(program.PackageOf(fn)) {
		return m.skip(st, c, program.FullName(fn))
	}
	return m.skipLibrary(st, c, program.FullName(fn))
}

// start runs a go statement, or a call that does the same.
func (m *machine) start(st *state, c *call, l launch, body behaviour) {
	given := m.reach(st, tuple(c.args...), nil)
	if given.matters() || len(given.objects) > 0 || len(m.relevant) > 0 {
		m.spawn(st, c, l, body)
	}
}
