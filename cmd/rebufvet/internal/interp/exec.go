package interp

import (
	"maps"
	"slices"

	"golang.org/x/tools/go/ssa"
)

// This file runs a function's blocks. Each block has a queue of the states that have reached it. Running a block
// on a state adds states to the queues of its successors, and the function is done when no queue has anything new.

// A body is a function that is being run.
type body struct {
	*layout
	waiting []partition // the states at the start of each block, by index
	ends    partition
	written bool // it is the user's
	depth   int  // how many frames there are, with its own
}

// enter runs fn's source, and returns the states in which it can return.
func (m *machine) enter(st *state, c *call, fn *ssa.Function, captured []*value) []*state {
	caller := m.stack
	m.stack = m.push(c.site)
	m.active = append(m.active, activation{fn, m.stack, tuple(slices.Concat(c.args, captured)...)})
	m.entered[fn], m.result.Entered[fn] = true, true

	st.result = nil
	st.pushFrame(nil)
	for i, parameter := range fn.Params {
		m.set(st, parameter, c.args[i])
	}
	for i, variable := range fn.FreeVars {
		m.set(st, variable, captured[i])
	}
	b := &body{layout: m.layoutOf(fn), waiting: make([]partition, len(fn.Blocks)), written: m.Program.Written(fn)}
	b.depth = len(st.frames)
	b.waiting[0].add(st, m.width())
	for m.runNextBlock(b) {
		m.steps--
	}

	if m.steps < 0 && m.spentAt == nil && m.idle == 0 {
		m.spentAt = intern(m.events, event{c.site, caller, "called", TooManyPaths})
	}
	m.stack, m.active = caller, m.active[:len(m.active)-1]
	return b.ends.states()
}

// charge takes the cost of copying a large state from the budget.
func (m *machine) charge(st *state) { m.steps -= (len(st.heap) + 2*len(st.frames)) / 24 }

// runNextBlock runs the earliest block that has a new state, and reports whether there was one.
func (m *machine) runNextBlock(b *body) bool {
	if m.steps < 0 {
		return false
	}
	for _, block := range b.order {
		st := b.waiting[block.Index].take()
		if st == nil {
			continue
		}
		m.charge(st)
		states := []*state{st}
		last := len(block.Instrs) - 1
		for _, instr := range block.Instrs[:last] {
			mark := len(m.unwinding)
			states = m.stepAll(states, instr)
			m.catch(b, mark)
		}
		for _, st := range states {
			m.leave(b, st, block.Instrs[last])
		}
		return true
	}
	return false
}

// stepAll runs one instruction on each of the states.
func (m *machine) stepAll(states []*state, instr ssa.Instruction) []*state {
	if !forks(instr) {
		for _, st := range states {
			m.step(st, instr)
		}
		return states
	}
	var next []*state
	for _, st := range states {
		for _, end := range m.fork(st, instr) {
			if register, ok := instr.(ssa.Value); ok {
				m.set(end, register, end.result)
			}
			end.result = nil
			next = append(next, end)
		}
	}
	return m.merge(next)
}

// leave runs the last instruction of a block.
func (m *machine) leave(b *body, st *state, instr ssa.Instruction) {
	block := instr.Block()
	switch instr := instr.(type) {
	case *ssa.Jump:
		m.jump(b, st, block, block.Succs[0])
	case *ssa.If:
		condition := m.eval(st, instr.Cond)
		for i, holds := range []bool{true, false} {
			if condition.is(truth(!holds)) {
				continue
			}
			branch := st
			if holds && !condition.is(yes) {
				branch = st.clone()
			}
			m.assume(branch, instr, instr.Cond, holds)
			m.jump(b, branch, block, block.Succs[i])
		}
	case *ssa.Return:
		m.returns(st, m.evalAll(st, instr.Results)...)
		if b.written {
			st.exit = m.event(instr, "", "")
		}
		st.popFrames(len(st.frames) - 1)
		b.ends.add(st, m.width())
	case *ssa.Panic:
		m.throw(b, st, instr)
	}
}

// jump moves st along an edge: it sets the phis, and forgets the registers that are no longer needed.
func (m *machine) jump(b *body, st *state, from, to *ssa.BasicBlock) {
	edge := slices.Index(to.Preds, from)
	var phis []*value
	for _, instr := range to.Instrs {
		if phi, ok := instr.(*ssa.Phi); ok {
			phis = append(phis, m.eval(st, phi.Edges[edge]))
		}
	}
	registers := st.top().registers
	for i, v := range phis {
		registers[to.Instrs[i].(*ssa.Phi)] = v
	}
	maps.DeleteFunc(registers, func(register ssa.Value, _ *value) bool { return !b.live[to.Index][register] })
	b.waiting[to.Index].add(st, m.width())
}

// returns ends a call with these results.
func (m *machine) returns(st *state, results ...*value) []*state {
	st.result = tuple(results...)
	if len(results) == 1 {
		st.result = results[0]
	}
	return []*state{st}
}

// set gives a register its value. Outside memory that is new to the run is known by that register from then on.
func (m *machine) set(st *state, register ssa.Value, v *value) {
	if len(v.parts) == 0 {
		v = v.mapRefs(func(r ref) ref {
			if r.isForeign() && r.origin == nil {
				r.origin = register
			}
			return r
		})
	}
	st.top().registers[register] = v
}

// eval returns the value of an operand.
func (m *machine) eval(st *state, v ssa.Value) *value {
	switch v := v.(type) {
	case *ssa.Const:
		if v.Value == nil {
			return m.zero(v.Type())
		}
		return &value{known: v.Value}
	case *ssa.Function:
		return refer(ref{kind: functionRef, origin: v})
	case *ssa.Global:
		return refer(ref{kind: outsideRef, origin: v, present: true})
	}
	if known := st.top().registers[v]; known != nil {
		return known
	}
	return m.unknown(v.Type(), unseenRef)
}

func (m *machine) evalAll(st *state, values []ssa.Value) []*value {
	results := make([]*value, len(values))
	for i, v := range values {
		results[i] = m.eval(st, v)
	}
	return results
}

// then continues each of the states with next.
func (m *machine) then(states []*state, next func(*state) []*state) []*state {
	var ends []*state
	for _, st := range states {
		ends = append(ends, next(st)...)
	}
	return m.merge(ends)
}

// pin runs calls for a model, which finds v again, as they have left it, with pinned.
func pin(st *state, v *value, calls func(st *state) []*state) []*state {
	st.pushFrame(v)
	ends := calls(st)
	for _, end := range ends {
		end.popFrames(len(end.frames) - 1)
	}
	return ends
}

func (st *state) pinned(i int) *value { return st.top().pinned.parts[i] }

// repeat returns the states after any number of rounds, none included.
func (m *machine) repeat(st *state, round func(*state) []*state) []*state {
	var reached partition
	st.result = nil
	reached.add(st, m.width())
	for next := reached.take(); next != nil && m.steps >= 0; next = reached.take() {
		for _, end := range round(next) {
			end.result = nil
			reached.add(end, m.width())
		}
	}
	return reached.states()
}
