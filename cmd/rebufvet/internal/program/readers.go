package program

import (
	"go/token"
	"go/types"
	"slices"

	"golang.org/x/tools/go/ssa"
)

// PlaceOf returns the nearest field or package variable through which v was reached, or nil.
func PlaceOf(v ssa.Value) *types.Var {
	switch v := v.(type) {
	case *ssa.FieldAddr:
		return fieldOf(v.X.Type(), v.Field)
	case *ssa.Field:
		return fieldOf(v.X.Type(), v.Field)
	case *ssa.Global:
		variable, _ := v.Object().(*types.Var)
		return variable
	case *ssa.UnOp:
		return PlaceOf(v.X)
	case *ssa.IndexAddr:
		return PlaceOf(v.X)
	case *ssa.Lookup:
		return PlaceOf(v.X)
	case *ssa.Extract:
		return PlaceOf(v.Tuple)
	}
	return nil
}

// A Reading is what the program does with the contents of a field or a package variable.
type Reading struct {
	// Use is an instruction that reads borrowed memory from there, or passes it on. It may be nil.
	Use ssa.Instruction
	// Harmless means that there is no such Use, but that other things are read, such as lengths.
	Harmless bool
}

// ReadingOf follows what is loaded from a place. Borrowed says which types can lead to borrowed memory.
func (p *Program) ReadingOf(place *types.Var, borrowed func(types.Type) bool) Reading {
	var reading Reading
	queue := slices.Clone(p.loads[place])
	visited := map[ssa.Value]bool{}
	for ; len(queue) > 0; queue = queue[1:] {
		v := queue[0]
		if visited[v] || v.Referrers() == nil {
			continue
		}
		visited[v] = true
		for _, use := range *v.Referrers() {
			next, kind := classify(v, use, place)
			switch {
			case kind == usesIt:
				return Reading{Use: use}
			case kind == measuresIt, next != nil && !borrowed(next.Type()):
				reading.Harmless = true
			case next != nil:
				queue = append(queue, next)
			}
		}
	}
	return reading
}

type useKind int

const (
	followsIt useKind = iota // reaches a part of the value, or writes to the place
	measuresIt
	usesIt
)

// classify says what an instruction does with v, and returns the value that carries v on, if there is one.
func classify(v ssa.Value, use ssa.Instruction, place *types.Var) (ssa.Value, useKind) {
	switch use := use.(type) {
	case *ssa.Store:
		if use.Addr == v || PlaceOf(use.Addr) == place {
			return nil, followsIt
		}
	case *ssa.MapUpdate, *ssa.Send:
		if *use.Operands(nil)[0] == v {
			return nil, followsIt
		}
	case *ssa.Select:
		receives := func(s *ssa.SelectState) bool { return s.Chan == v && s.Dir == types.RecvOnly }
		if slices.ContainsFunc(use.States, receives) {
			return use, followsIt
		}
		return nil, followsIt
	case *ssa.BinOp:
		if (use.Op == token.EQL || use.Op == token.NEQ) && !isString(v) {
			return nil, followsIt
		}
	case *ssa.IndexAddr:
		if !isNumber(Deref(use.Type())) {
			return use, followsIt
		}
	case *ssa.Range:
		if !isString(v) {
			return use, followsIt
		}
	case *ssa.Field, *ssa.FieldAddr, *ssa.Index, *ssa.Lookup, *ssa.Next, *ssa.Extract, *ssa.Phi, *ssa.Slice,
		*ssa.UnOp, *ssa.TypeAssert, *ssa.ChangeType:
		return use.(ssa.Value), followsIt
	case *ssa.Call:
		return classifyCall(use)
	}
	return nil, usesIt
}

func classifyCall(call *ssa.Call) (ssa.Value, useKind) {
	if builtin, ok := call.Call.Value.(*ssa.Builtin); ok {
		switch builtin.Name() {
		case "len", "cap":
			return nil, measuresIt
		case "delete", "close":
			return nil, followsIt
		case "append":
			if !isNumber(elementOf(call.Type())) {
				return call, followsIt
			}
		}
		return nil, usesIt
	}
	if callee := call.Call.StaticCallee(); callee != nil && IsGetter(callee) {
		return call, followsIt
	}
	return nil, usesIt
}
