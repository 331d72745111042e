package interp

import (
	"slices"

	"golang.org/x/tools/go/ssa"

	"github.com/rebuf/rebuf/cmd/rebufvet/internal/program"
)

// These limit the calls that are followed although they lead to no loan.
const (
	idleBudget       = 400 // basic blocks for one such call, with all that it calls
	ownIdleDepth     = 5
	foreignIdleDepth = 3
	foreignIdleSize  = 12 // basic blocks in another module's function
)

// callIdle makes a call that is given no loan. It may still build the objects that later hold one,
// so it is followed if that is quick. Otherwise what it is given and returns is taken to be shared.
func (m *machine) callIdle(st *state, c *call, fn *ssa.Function, captured []*value, isGivenObjects bool) []*state {
	if m.isWorthFollowing(fn, isGivenObjects) {
		budget, limit := m.steps, m.steps
		if m.idle == 0 {
			limit = min(budget, idleBudget)
		}
		m.steps = limit
		panics := len(m.unwinding)
		m.idle++
		ends := m.enter(st.clone(), c, fn, captured)
		m.idle--
		finished := m.steps >= 0
		m.steps += budget - limit
		if finished {
			return ends
		}
		m.unwinding = m.unwinding[:panics]
		m.tooLong[fn] = m.idle == 0
	}
	skipped := c.with(slices.Concat(c.args, captured)...)
	skipped.isIdle = true
	return m.skipFunction(st, skipped, fn)
}

func (m *machine) isWorthFollowing(fn *ssa.Function, isGivenObjects bool) bool {
	pkg := program.PackageOf(fn)
	if m.care != thorough || m.tooLong[fn] || isSealed(fn) || m.isActive(fn) {
		return false
	}
	results := resultType(fn.Signature)
	if pkg == nil || m.Program.Owns(pkg) || fn.Syntax() == nil {
		builds := mayLeadToLoan(results) || anyLeaf(results, isContext)
		mayMakeError := len(fn.Blocks) <= 4 && holdsRefs(results)
		return m.idle < ownIdleDepth && (isGivenObjects || builds || mayMakeError)
	}
	isSmall := m.idle < foreignIdleDepth && len(fn.Blocks) <= foreignIdleSize
	isClockOrLock := pkg.Path() == "sync" || pkg.Path() == "time"
	return isSmall && !isClockOrLock && (isGivenObjects || mayLeadToLoan(results))
}
