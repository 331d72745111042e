package interp

import (
	"go/constant"
	"go/token"
	"go/types"
	"slices"
	"strings"

	"golang.org/x/tools/go/ssa"
)

// This file uses a branch's condition to narrow the state on each side, as when err == nil shows that a call succeeded.

// assume narrows st to where a branch's condition has the given value.
func (m *machine) assume(st *state, branch *ssa.If, condition ssa.Value, holds bool) {
	m.narrow(st, branch, condition, func(*value) *value { return truth(holds) })
	switch test := condition.(type) {
	case *ssa.UnOp:
		if test.Op == token.NOT {
			m.assume(st, branch, test.X, !holds)
		}
	case *ssa.BinOp:
		m.assumeLength(st, branch, test, holds)
		if test.Op == token.EQL || test.Op == token.NEQ {
			m.assumeEquality(st, branch, test.X, test.Y, holds == (test.Op == token.EQL))
			m.assumeEquality(st, branch, test.Y, test.X, holds == (test.Op == token.EQL))
		}
	case *ssa.Call:
		callee := test.Call.StaticCallee()
		if holds && callee != nil && callee.String() == "errors.Is" {
			m.assumeEquality(st, branch, test.Call.Args[0], test.Call.Args[1], true)
		}
	}
}

func (m *machine) assumeEquality(st *state, branch *ssa.If, x, y ssa.Value, equal bool) {
	if _, isAggregate := partsOf(x.Type()); isAggregate || isScalar(x.Type()) {
		return
	}
	switch other := m.eval(st, y); {
	case equal && other.isNil():
		m.narrow(st, branch, x, func(*value) *value { return nilValue })
	case !equal && other.isNil(), equal && !other.mayBeNil():
		m.narrow(st, branch, x, notNil)
	}
}

func notNil(v *value) *value {
	return refer(without(v.refs, ref.isNil)...).mapRefs(func(r ref) ref {
		r.present = r.present || r.mayBeNil()
		return r
	})
}

// assumeLength marks a slice as empty if a comparison of its length shows that it is.
func (m *machine) assumeLength(st *state, branch *ssa.If, test *ssa.BinOp, holds bool) {
	length, isCall := test.X.(*ssa.Call)
	bound, isConstant := test.Y.(*ssa.Const)
	if !isCall || !isConstant || length.Call.Value.Name() != "len" || bound.Value == nil {
		return
	}
	if _, isSlice := length.Call.Args[0].Type().Underlying().(*types.Slice); !isSlice {
		return
	}
	at := func(n int64) bool { return constant.Compare(constant.MakeInt64(n), test.Op, bound.Value) == holds }
	if at(0) && !at(1) && !at(2) && bound.Int64() <= 1 {
		m.narrow(st, branch, length.Call.Args[0], func(v *value) *value {
			return v.mapRefs(func(r ref) ref {
				r.empty = r.kind == lentRef || r.kind == objectRef
				return r
			})
		})
	}
}

// narrow changes a register, and the variable that it has just been loaded from.
func (m *machine) narrow(st *state, branch *ssa.If, register ssa.Value, change func(*value) *value) {
	before := st.top().registers[register]
	if before == nil {
		return
	}
	after := change(before)
	st.top().registers[register] = after
	load, ok := register.(*ssa.UnOp)
	if !ok || load.Op != token.MUL || load.Block() != branch.Block() || mayStoreAfter(load) {
		return
	}
	r, single := m.eval(st, load.X).only()
	o := st.heap[r.name]
	if single && r.kind == objectRef && r.is(variable) && !r.name.isOld() && !strings.Contains(r.path, elementStep) &&
		o.content != nil && len(o.shares) == 0 && !m.isConcurrent(st, r.name) {
		o.content = o.content.withPart([]rune(r.path), after)
		st.heap[r.name] = o
	}
}

// mayStoreAfter reports whether memory may change between instr and the end of its block.
func mayStoreAfter(instr ssa.Instruction) bool {
	rest := instr.Block().Instrs
	return slices.ContainsFunc(rest[slices.Index(rest, instr):], func(later ssa.Instruction) bool {
		switch later := later.(type) {
		case *ssa.Call:
			return later.Call.IsInvoke() ||
				!slices.Contains([]string{"builtin len", "errors.Is"}, later.Call.Value.String())
		case *ssa.Store, *ssa.Alloc, *ssa.RunDefers, *ssa.Go:
			return true
		}
		return false
	})
}
