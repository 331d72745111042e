package interp

import (
	"go/constant"
	"go/token"
	"go/types"
	"slices"

	"golang.org/x/tools/go/ssa"

	"github.com/rebuf/rebuf/cmd/rebufvet/internal/program"
)

// This file computes the instructions that have a value and exactly one outcome.

// compute returns the value of such an instruction.
func (m *machine) compute(st *state, v ssa.Value) *value {
	site := v.(ssa.Instruction)
	switch v := v.(type) {
	case *ssa.Alloc:
		t := program.Deref(v.Type())
		if _, isArray := t.Underlying().(*types.Array); isArray && !holdsRefs(t) {
			return private
		}
		return m.newVariable(st, v, t, m.zero(t))
	case *ssa.MakeSlice:
		if !holdsRefs(elementType(v.Type())) {
			return private
		}
		return m.newContainer(st, site, v.Type())
	case *ssa.MakeMap, *ssa.MakeChan:
		return m.newContainer(st, site, v.Type())
	case *ssa.MakeClosure:
		n := m.name(identity{site: v, role: closure}, func(n *name) { n.fn = v.Fn.(*ssa.Function) })
		return m.allocate(st, n, tuple(m.evalAll(st, v.Bindings)...))
	case *ssa.MakeInterface:
		return m.boxed(st, v, m.eval(st, v.X), v.X.Type())
	case *ssa.UnOp:
		return m.unary(st, v)
	case *ssa.BinOp:
		return m.binary(st, v)
	case *ssa.FieldAddr:
		return inside(m.eval(st, v.X), fieldStep(v.Field))
	case *ssa.IndexAddr:
		return elements(m.eval(st, v.X))
	case *ssa.Field:
		return m.eval(st, v.X).part(v.Field)
	case *ssa.Extract:
		return m.eval(st, v.Tuple).part(v.Index)
	case *ssa.Index:
		if isScalar(v.X.Type()) {
			m.read(st, v, m.eval(st, v.X))
			return scalar
		}
		return m.eval(st, v.X).part(0)
	case *ssa.Lookup:
		return m.lookUp(st, v)
	case *ssa.Next:
		return m.next(st, v)
	case *ssa.Slice:
		return m.slice(st, v)
	case *ssa.Convert:
		return m.convert(st, v)
	case *ssa.ChangeType, *ssa.ChangeInterface, *ssa.SliceToArrayPointer, *ssa.Range:
		return m.eval(st, *site.Operands(nil)[0])
	}
	m.reportUnclear(m.event(site, "here", "this instruction is not supported"))
	return m.unknown(v.Type(), unseenRef)
}

func notEmpty(r ref) ref {
	r.empty = false
	return r
}

func (m *machine) newContainer(st *state, site ssa.Instruction, t types.Type) *value {
	n := m.name(identity{site: site}, func(n *name) { n.typ = contentType(t) })
	return m.allocate(st, n, m.zero(n.typ))
}

func (m *machine) unary(st *state, v *ssa.UnOp) *value {
	x := m.eval(st, v.X)
	if global, ok := v.X.(*ssa.Global); ok && m.Program.IsSentinel(global) {
		return refer(ref{kind: outsideRef, present: true})
	}
	if m.Program.IsAlwaysNil(v) {
		return nilValue
	}
	switch {
	case v.Op == token.MUL:
		return m.adoptStored(st, v, x, m.load(st, v, x, v.Type()), v.Type())
	case v.Op == token.NOT && x.known != nil:
		return truth(x.is(no))
	}
	return scalar
}

func (m *machine) binary(st *state, v *ssa.BinOp) *value {
	x, y := m.eval(st, v.X), m.eval(st, v.Y)
	if isBasic(v.X.Type(), types.IsString) {
		m.read(st, v, join(x, y))
	}
	switch v.Op {
	case token.EQL, token.NEQ, token.LSS, token.LEQ, token.GTR, token.GEQ:
	case token.ADD:
		if isConstant(v.X) || isConstant(v.Y) {
			return scalar
		}
		return refer(union(x.refs, y.refs)...) // adding an empty string copies nothing
	default:
		return scalar
	}
	switch {
	case x.known != nil && y.known != nil && x.known.Kind() == y.known.Kind():
		return truth(constant.Compare(x.known, v.Op, y.known))
	case isScalar(v.X.Type()):
		return scalar
	case x.isNil() && y.isNil():
		return truth(v.Op == token.EQL)
	case x.isNil() && !y.mayBeNil(), y.isNil() && !x.mayBeNil():
		return truth(v.Op == token.NEQ)
	}
	return scalar
}

// isConstant reports whether v is a constant other than zero or "".
func isConstant(v ssa.Value) bool {
	c, ok := v.(*ssa.Const)
	return ok && !isZero(c)
}

func isZero(v ssa.Value) bool {
	c, ok := v.(*ssa.Const)
	return ok && c.Value != nil && zeroLeaf(c.Type()).is(&value{known: c.Value})
}

func (m *machine) lookUp(st *state, v *ssa.Lookup) *value {
	table, isMap := v.X.Type().Underlying().(*types.Map)
	m.read(st, v, m.eval(st, v.Index))
	if !isMap {
		m.read(st, v, m.eval(st, v.X))
		return scalar
	}
	entry := m.load(st, v, elements(m.eval(st, v.X)), entryType(table))
	m.read(st, v, entry.part(0))
	found := m.adoptStored(st, v, m.eval(st, v.X), join(entry.part(1), m.zero(table.Elem())), table.Elem())
	if v.CommaOk {
		return tuple(found, scalar)
	}
	return found
}

func (m *machine) next(st *state, v *ssa.Next) *value {
	container := m.eval(st, v.Iter)
	if v.IsString {
		m.read(st, v, container)
		return tuple(scalar, scalar, scalar)
	}
	table := v.Iter.(*ssa.Range).X.Type().Underlying().(*types.Map)
	entry := m.load(st, v, elements(container), entryType(table))
	return tuple(scalar, entry.part(0), entry.part(1))
}

func (m *machine) convert(st *state, v *ssa.Convert) *value {
	x, from, to := m.eval(st, v.X), v.X.Type(), v.Type()
	switch {
	case isUnsafePointer(to) && !isScalar(from):
		return x
	case isUnsafePointer(from) && !isScalar(to) && fitsType(x, program.Deref(to)):
		return x
	case isUnsafePointer(from):
		m.escape(st, v, x, share{doubt: "this use of unsafe cannot be followed"})
		return m.unknown(to, unseenRef)
	case isBasic(from, types.IsString) && isBasic(to, types.IsString):
		return x
	case isBasic(from, types.IsInteger) && isBasic(to, types.IsInteger) && x.is(zeroLeaf(to)):
		return x
	}
	m.read(st, v, x)
	return m.unknown(to, plainRef)
}

func isUnsafePointer(t types.Type) bool {
	return types.Identical(t.Underlying(), types.Typ[types.UnsafePointer])
}

// fitsType reports whether what a pointer leads to can be followed as a t: a string, a slice, or plain data.
func fitsType(pointer *value, t types.Type) bool {
	if !slices.ContainsFunc(pointer.refs, func(r ref) bool { return r.kind == objectRef }) {
		return !holdsRefs(t) || !slices.ContainsFunc(pointer.refs, func(r ref) bool { return r.kind == lentRef })
	}
	return isBasic(t, types.IsString) || isBytes(t)
}
