package interp

import (
	"go/constant"
	"go/types"
	"regexp"
	"slices"

	"golang.org/x/tools/go/ssa"

	"github.com/rebuf/rebuf/cmd/rebufvet/internal/program"
)

// This file has the models of the functions that make errors and look into them.

// errorChain is the index of the wrappers that stand for an error which holds only a string or other errors.
const errorChain = 2

// afterCalling returns a model that first calls the named methods of the user's types among the arguments.
func afterCalling(methods []string, run behaviour) behaviour {
	return func(m *machine, st *state, c *call) []*state {
		return pin(st, tuple(c.args...), func(st *state) []*state {
			return m.then(m.callSelfMethods(st, c, methods), func(st *state) []*state {
				return run(m, st, c.with(st.top().pinned.parts...))
			})
		})
	}
}

// newError returns an error that is not nil. It holds the strings and errors that it is given.
func newError(m *machine, st *state, c *call) []*state {
	m.readAll(st, c.site, tuple(c.args...))
	held := c.args[0]
	if len(c.args) > 1 {
		held = m.load(st, c.site, elements(c.args[1]), elementType(c.parameter(1).Type()))
		held = refer(without(held.refs, func(r ref) bool { return r.dynamic != nil && !hasType(r.dynamic, errorType) })...)
	}
	// An error that holds no loan yet may be given one later.
	if !m.reach(st, held, nil).hasAny() {
		return m.returns(st, private)
	}
	return m.returns(st, notNil(m.newErrorChain(st, c, held)))
}

// wrapVerb matches every %w in a format, whatever its flags.
var wrapVerb = regexp.MustCompile(`%[^a-zA-Z]*w`)

// formatError is fmt.Errorf, whose result holds none of its arguments unless the format wraps one.
func formatError(m *machine, st *state, c *call) []*state {
	format, isConstant := c.args[0].text()
	if !isConstant || wrapVerb.MatchString(format) {
		return newError(m, st, c)
	}
	m.readAll(st, c.site, tuple(c.args...))
	return m.returns(st, private)
}

func (m *machine) newErrorChain(st *state, c *call, held *value) *value {
	return m.allocate(st, m.name(identity{site: c.site, role: wrapper, index: errorChain}, nil), refer(held.refs...))
}

func newStatusError(m *machine, st *state, c *call) []*state {
	m.readAll(st, c.site, tuple(c.args...))
	if m.reach(st, c.args[1], nil).matters() {
		return m.returns(st, m.newHolder(st, c, c.args[1]))
	}
	code := c.args[0].known
	if code != nil && constant.Sign(code) != 0 {
		return m.returns(st, private)
	}
	return returnAnything(m, st, c)
}

func isError(m *machine, st *state, c *call) []*state {
	if c.args[0].isNil() && !c.args[1].mayBeNil() {
		return m.returns(st, no)
	}
	return m.returns(st, scalar)
}

// asError is errors.As. It may set its target to any error of that type which its first argument leads to.
func asError(m *machine, st *state, c *call) []*state {
	if c.args[0].isNil() {
		return m.returns(st, no)
	}
	target, single := c.args[1].only()
	if !single || target.dynamic == nil {
		return m.skip(st, c, "errors.As")
	}
	failed := m.returns(st.clone(), no)
	t := program.Deref(target.dynamic)
	found := m.unknown(t, unseenRef)
	if types.IsInterface(t) && methodNamed(t, "Unwrap") != nil {
		found = join(found, c.args[0]) // an error from fmt.Errorf has that method
	}
	for _, r := range m.errorsIn(st, c) {
		switch {
		case r.dynamic != nil && !hasType(r.dynamic, t):
		case types.IsInterface(t):
			found = join(found, refer(r))
		default:
			found = join(found, m.unboxed(st, c.site, r, t))
		}
	}
	m.store(st, c.site, m.unboxed(st, c.site, target, target.dynamic), found)
	return append(failed, m.returns(st, yes)...)
}

// errorsIn returns the errors that a call's first argument may be unwrapped to, itself included.
func (m *machine) errorsIn(st *state, c *call) []ref {
	var errs []ref
	makesErrors := false
	m.reach(st, c.args[0], func(r ref) bool {
		switch {
		case r.dynamic == nil && r.is(wrapper) && r.name.index != errorChain:
			errs = with(errs, r)
		case r.dynamic != nil && hasType(r.dynamic, errorType):
			errs = with(errs, r)
			makesErrors = makesErrors || m.Program.MethodOf(r.dynamic, nil, "As") != nil ||
				!onlyLoads(m.Program.MethodOf(r.dynamic, nil, "Unwrap"))
		}
		return false
	})
	if makesErrors {
		m.doubtError(st, c, c.args[0], "errors.As calls an As or Unwrap method of the error, which is not followed")
	}
	return errs
}

// onlyLoads reports whether a method, if there is one, does no more than return a field.
func onlyLoads(fn *ssa.Function) bool {
	return fn == nil || len(fn.Blocks) == 1 && !slices.ContainsFunc(fn.Blocks[0].Instrs, func(instr ssa.Instruction) bool {
		switch instr.(type) {
		case *ssa.Field, *ssa.FieldAddr, *ssa.UnOp, *ssa.Return:
			return false
		}
		return true
	})
}
