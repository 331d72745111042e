package program

import (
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

// A Reading is what the user's code does with the contents of a field or a package variable.
type Reading struct {
	// Use is an instruction that reads borrowed memory from there, or passes it on. It may be nil.
	Use ssa.Instruction
	// Glance is, failing that, one that reads a payload's length, or a message's string or number.
	Glance ssa.Instruction
	// Load is, failing both, one that reads a number or a string from a struct or a list that is kept there.
	Load ssa.Instruction
}

// readingBudget is how many values are followed from one place.
const readingBudget = 2000

// ReadingOf follows what is loaded from a place. Borrowed says which types can lead to borrowed memory.
func (p *Program) ReadingOf(place *types.Var, borrowed func(types.Type) bool) Reading {
	queue := slices.Clone(p.loads[place])
	// A channel's receivers often have it by another name.
	t := place.Type().Underlying()
	if container, ok := t.(interface{ Elem() types.Type }); ok && isChannel(container.Elem()) {
		t = container.Elem().Underlying()
	}
	if channel, ok := t.(*types.Chan); ok {
		queue = append(queue, p.receives.at(channel.Elem())...)
	}
	var reading Reading
	visited := map[ssa.Value]bool{}
	for ; len(queue) > 0 && len(visited) < readingBudget; queue = queue[1:] {
		v := queue[0]
		if visited[v] || v.Referrers() == nil {
			continue
		}
		visited[v] = true
		for _, use := range *v.Referrers() {
			next, isUse := p.carriers(v, use, place)
			if isUse && p.Written(use.Parent()) {
				return Reading{Use: use}
			}
			if isUse {
				continue
			}
			next = slices.DeleteFunc(next, func(carrier ssa.Value) bool { return !borrowed(carrier.Type()) })
			if reading.Glance == nil && len(next) == 0 && isGlance(v, use) {
				reading.Glance = use
			}
			_, isLoad := use.(*ssa.UnOp)
			if reading.Load == nil && len(next) == 0 && isLoad && p.Written(use.Parent()) {
				reading.Load = use
			}
			queue = append(queue, next...)
		}
	}
	return reading
}

func isChannel(t types.Type) bool {
	_, ok := t.Underlying().(*types.Chan)
	return ok
}

// isGlance reports whether use, which leads to nothing borrowed, takes a message's field or a payload's length.
func isGlance(v ssa.Value, use ssa.Instruction) bool {
	call, isCall := use.(*ssa.Call)
	if slice, ok := v.Type().Underlying().(*types.Slice); ok {
		return isCall && isNumber(slice.Elem())
	}
	_, isField := use.(*ssa.FieldAddr)
	return IsMessage(v.Type()) && (isField || isCall && call.Call.StaticCallee() != nil)
}

// carriers returns the values through which use passes on what v holds, or reports that it uses that.
func (p *Program) carriers(v ssa.Value, use ssa.Instruction, place *types.Var) (next []ssa.Value, isUse bool) {
	switch use := use.(type) {
	case *ssa.Store:
		if use.Addr == v || PlaceOf(use.Addr) == place {
			return nil, false
		}
		return []ssa.Value{use.Addr}, !is[*ssa.Alloc](use.Addr)
	case *ssa.MapUpdate, *ssa.Send:
		return nil, *use.Operands(nil)[0] != v
	case *ssa.BinOp:
		return nil, isString(v)
	case *ssa.IndexAddr:
		return []ssa.Value{use}, isNumber(Deref(use.Type()))
	case *ssa.Return:
		for _, call := range p.CallsOf(use.Parent()) {
			if result := call.Value(); result != nil {
				next = append(next, result)
			}
		}
		return next, len(next) == 0 || IsMessage(v.Type())
	case *ssa.Field, *ssa.FieldAddr, *ssa.Index, *ssa.Lookup, *ssa.Range, *ssa.Next, *ssa.Extract, *ssa.Phi, *ssa.Slice,
		*ssa.UnOp, *ssa.TypeAssert, *ssa.ChangeType, *ssa.Select:
		return []ssa.Value{use.(ssa.Value)}, false
	case *ssa.Call:
		return p.callCarriers(v, use)
	}
	return nil, true
}

func (p *Program) callCarriers(v ssa.Value, call *ssa.Call) (next []ssa.Value, isUse bool) {
	if builtin, ok := call.Call.Value.(*ssa.Builtin); ok {
		switch builtin.Name() {
		case "len", "cap", "delete", "close", "clear":
			return nil, false
		case "append":
			return []ssa.Value{call}, isNumber(elementOf(call.Type()))
		}
		return nil, true
	}
	callee := call.Call.StaticCallee()
	i := slices.Index(call.Call.Args, v)
	switch {
	case callee == nil || i < 0:
		return nil, true
	case IsGetter(callee):
		return []ssa.Value{call}, false
	case p.Written(callee):
		return []ssa.Value{callee.Params[i]}, false
	case i == 0 && (is[*ssa.FieldAddr](v) || is[*ssa.Global](v)):
		return []ssa.Value{call}, false // a container's method, such as Load
	}
	_, isMap := v.Type().Underlying().(*types.Map)
	return []ssa.Value{call}, !isMap
}
