package interp

import (
	"slices"

	"golang.org/x/tools/go/ssa"
)

// This file follows a panic to the deferred call that recovers from it, since a handler may then go on to succeed.

// throw starts a panic. It is followed only if the user's code wrote it and something may recover from it.
func (m *machine) throw(b *body, st *state, instr *ssa.Panic) {
	if !b.written || !instr.Pos().IsValid() || !m.mayRecover() {
		m.runDeferred(st)
		return
	}
	m.effects++
	st.panicking = notNil(join(m.eval(st, instr.X), private))
	m.unwind(b, st)
}

func (m *machine) mayRecover() bool {
	return slices.ContainsFunc(m.active, func(a activation) bool { return m.layoutOf(a.fn).recovery != nil })
}

// unwind runs a function's deferred calls in a panic. It then returns if one
// recovered, or passes the panic to its caller.
func (m *machine) unwind(b *body, st *state) {
	for _, end := range m.runDeferred(st) {
		if end.panicking == nil && b.recovery != nil {
			b.waiting[b.recovery.Index].add(end, m.width())
		} else if end.panicking != nil {
			m.unwinding = append(m.unwinding, end)
		}
	}
}

// catch takes the panics that have left the calls of b's latest instruction. Mark is how many there were before.
func (m *machine) catch(b *body, mark int) {
	panics := slices.Clone(m.unwinding[mark:])
	m.unwinding = m.unwinding[:mark]
	for _, st := range panics {
		st.result = nil
		st.popFrames(b.depth)
		m.unwind(b, st)
	}
}

// recoverPanic is the built-in recover. Where the user's code has not panicked, the runtime still may have.
func (m *machine) recoverPanic(st *state) *value {
	recovered := st.panicking
	st.panicking = nil
	if recovered == nil {
		return refer(ref{kind: unseenRef})
	}
	return recovered
}

// recovers reports whether fn defers a function that calls recover.
func recovers(fn *ssa.Function) bool {
	return hasCall(fn, func(call ssa.CallInstruction) bool {
		_, isDeferred := call.(*ssa.Defer)
		callee := call.Common().StaticCallee()
		return isDeferred && callee != nil && callsRecover(callee)
	})
}

func callsRecover(fn *ssa.Function) bool {
	return hasCall(fn, func(call ssa.CallInstruction) bool {
		builtin, ok := call.Common().Value.(*ssa.Builtin)
		return ok && builtin.Name() == "recover"
	})
}

func hasCall(fn *ssa.Function, matches func(ssa.CallInstruction) bool) bool {
	for _, block := range fn.Blocks {
		for _, instr := range block.Instrs {
			if call, ok := instr.(ssa.CallInstruction); ok && matches(call) {
				return true
			}
		}
	}
	return false
}
