package interp

import (
	"go/token"
	"slices"

	"golang.org/x/tools/go/ssa"
)

// forks reports whether an instruction can end in other than one state.
func forks(instr ssa.Instruction) bool {
	switch instr := instr.(type) {
	case *ssa.Call, *ssa.RunDefers, *ssa.Select, *ssa.TypeAssert:
		return true
	case *ssa.UnOp:
		return instr.Op == token.ARROW
	}
	return false
}

// fork runs such an instruction. Its value is the result of each state.
func (m *machine) fork(st *state, instr ssa.Instruction) []*state {
	switch instr := instr.(type) {
	case *ssa.Call:
		return m.callInstruction(st, instr, m.operands(st, &instr.Call))
	case *ssa.RunDefers:
		return m.runDeferred(st)
	case *ssa.Select:
		return m.selectCase(st, instr)
	case *ssa.TypeAssert:
		return m.assertType(st, instr)
	}
	receive := instr.(*ssa.UnOp)
	ends := m.receiveFrom(st, instr, m.eval(st, receive.X), elementType(receive.X.Type()), receive.CommaOk)
	for _, end := range ends {
		if !receive.CommaOk {
			end.result = end.result.parts[0]
		}
	}
	return ends
}

// step runs any other instruction but the last of a block.
func (m *machine) step(st *state, instr ssa.Instruction) {
	switch instr := instr.(type) {
	case *ssa.Phi:
	case *ssa.Store:
		address, v := m.eval(st, instr.Addr), m.eval(st, instr.Val)
		if len(st.exposures) > 0 && !m.reach(st, v, nil).matters() && mayLeadToLoan(instr.Val.Type()) {
			m.withdraw(st, address)
		}
		m.noteOverwrite(st, instr, address, v)
		m.store(st, instr, address, v)
	case *ssa.MapUpdate:
		key := m.eval(st, instr.Key)
		m.read(st, instr, key)
		m.store(st, instr, elements(m.eval(st, instr.Map)), tuple(key, m.eval(st, instr.Value)))
	case *ssa.Send:
		m.send(st, instr, m.eval(st, instr.Chan), m.eval(st, instr.X))
	case *ssa.Go:
		c := &call{site: instr, signature: instr.Call.Signature(), args: m.operands(st, &instr.Call)}
		m.start(st, c, launch{}, func(m *machine, st *state, c *call) []*state {
			return m.callInstruction(st, instr, c.args)
		})
	case *ssa.Defer:
		m.deferCall(st, instr)
	case ssa.Value:
		v := m.compute(st, instr)
		m.set(st, instr, v)
	}
}

func (m *machine) deferCall(st *state, instr *ssa.Defer) {
	d := deferred{site: instr, operands: tuple(m.operands(st, &instr.Call)...)}
	f := st.top()
	if instr.DeferStack != nil {
		// In the body of a range over a function, it runs when the enclosing function returns.
		m.escape(st, instr, d.operands, share{doubt: "a defer in a range over a function is not followed"})
		return
	}
	if i := slices.IndexFunc(f.deferred, d.sameSite); i >= 0 {
		d.operands = join(f.deferred[i].operands, d.operands)
		f.deferred = replace(f.deferred, i, d)
		return
	}
	f.deferred = append(slices.Clip(f.deferred), d)
}

func (m *machine) runDeferred(st *state) []*state {
	f := st.top()
	if len(f.deferred) == 0 {
		return []*state{st}
	}
	d := f.deferred[len(f.deferred)-1]
	f.deferred = f.deferred[:len(f.deferred)-1]
	var ends []*state
	if d.maybe {
		ends = append(ends, st.clone())
	}
	ends = append(ends, m.callInstruction(st, d.site, d.operands.parts)...)
	for _, end := range ends {
		end.result = nil
	}
	return m.then(m.merge(ends), m.runDeferred)
}
