package program

import (
	"go/token"
	"go/types"
	"slices"

	"golang.org/x/tools/go/ssa"
)

// traceBudget is how many values one trace may visit. Types such as error and any join
// most of a program, and a guess from the type alone is then as good.
const traceBudget = 3000

// A trace follows a value backwards to where it was made. It does not tell one struct
// from another of its type, nor a container from its elements.
type trace struct {
	p        *Program
	isSource func(ssa.Value) bool
	visited  map[ssa.Value]bool
	// literalsOnly ignores writes to the elements of slices, and gives up on one from make that has a length.
	literalsOnly bool

	sources []ssa.Value // in the order of a list's elements, where the value is one
	open    bool        // the value may come from a caller outside the program
	lost    bool        // the value may come from somewhere that cannot be followed
	pooled  bool        // it passed through a field of another module's type, which all its values share
	choices bool        // some of the sources may be left out at run time, or come in another order
}

func (p *Program) trace(isSource func(ssa.Value) bool, values ...ssa.Value) *trace {
	t := &trace{p: p, isSource: isSource, visited: map[ssa.Value]bool{}}
	t.visitAll(values)
	return t
}

// visitAll visits values of which any one may be the traced value.
func (t *trace) visitAll(values []ssa.Value) {
	t.choices = t.choices || len(values) > 1
	for _, v := range values {
		t.visit(v)
	}
}

func (t *trace) visit(v ssa.Value) {
	if t.visited[v] {
		t.choices = true // it may be in a list twice
		return
	}
	if len(t.visited) > traceBudget {
		t.lost = true
		return
	}
	t.visited[v] = true
	if t.isSource(v) {
		t.sources = append(t.sources, v)
		return
	}
	t.visitOperands(v)
	if slice, ok := v.Type().Underlying().(*types.Slice); ok {
		t.visitElements(slice.Elem())
	}
}

func (t *trace) visitElements(element types.Type) {
	if t.literalsOnly {
		return
	}
	stored := t.p.elements.at(element)
	t.choices = t.choices || len(stored) > 0
	t.visitAll(stored)
}

func (t *trace) visitOperands(v ssa.Value) {
	switch v := v.(type) {
	case *ssa.Const:
	case *ssa.MakeSlice:
		t.lost = t.lost || t.literalsOnly && !is[*ssa.Const](v.Len)
	case *ssa.MakeMap, *ssa.MakeChan:
		t.lost = t.lost || t.literalsOnly
	case *ssa.Phi:
		t.visitAll(v.Edges)
	case *ssa.ChangeType:
		t.visit(v.X)
	case *ssa.ChangeInterface:
		t.visit(v.X)
	case *ssa.MakeInterface:
		t.visit(v.X)
	case *ssa.TypeAssert:
		if types.IsInterface(v.AssertedType) {
			t.visit(v.X)
		} else {
			t.visitAll(t.p.boxes.at(v.AssertedType))
		}
	case *ssa.Slice:
		t.choices = t.choices || v.Low != nil || v.High != nil
		t.visit(v.X)
	case *ssa.Alloc:
		t.visitArray(v)
	case *ssa.Field:
		t.visitVariable(fieldOf(v.X.Type(), v.Field))
	case *ssa.UnOp:
		if v.Op == token.ARROW {
			t.visitContainer(v.X, v.Type())
		} else {
			t.visitMemory(v.X)
		}
	case *ssa.Lookup:
		t.visitContainer(v.X, v.Type())
	case *ssa.Extract:
		t.visitExtract(v)
	case *ssa.Call:
		t.visitResult(v, 0)
	case *ssa.Parameter:
		t.visitParameter(v)
	case *ssa.FreeVar:
		t.visitAll(t.p.bindings(v))
	default:
		t.lost = true
	}
}

func (t *trace) visitContainer(container ssa.Value, element types.Type) {
	if tuple, ok := element.(*types.Tuple); ok {
		element = tuple.At(0).Type()
	}
	t.visit(container)
	t.visitElements(element)
}

func (t *trace) visitExtract(v *ssa.Extract) {
	switch tuple := v.Tuple.(type) {
	case *ssa.Call:
		t.visitResult(tuple, v.Index)
	case *ssa.Next:
		t.visitContainer(tuple.Iter.(*ssa.Range).X, v.Type())
	case *ssa.Select:
		t.visitElements(v.Type())
	default:
		t.visitOperands(tuple)
	}
}

// visitArray visits the elements of a literal, in order.
func (t *trace) visitArray(array *ssa.Alloc) {
	if _, ok := Deref(array.Type()).Underlying().(*types.Array); !ok {
		t.lost = true
		return
	}
	t.lost = t.lost || t.literalsOnly && array.Comment == "makeslice" && !isEmptySlice(array)
	var next int64
	for _, use := range *array.Referrers() {
		switch use := use.(type) {
		case *ssa.IndexAddr:
			index, isConstant := use.Index.(*ssa.Const)
			t.choices = t.choices || !isConstant || index.Int64() != next
			next++
			t.visitStoresTo(use)
		case *ssa.Slice:
		default:
			t.lost = true
		}
	}
}

// visitMemory visits what may be stored at an address.
func (t *trace) visitMemory(address ssa.Value) {
	t.choices = true
	switch address := address.(type) {
	case *ssa.FieldAddr:
		t.visitVariable(fieldOf(address.X.Type(), address.Field))
	case *ssa.Global:
		variable, _ := address.Object().(*types.Var)
		t.visitVariable(variable)
	case *ssa.IndexAddr:
		t.visitContainer(address.X, Deref(address.Type()))
	case *ssa.Alloc:
		t.visitStoresTo(address)
	case *ssa.FreeVar:
		for _, variable := range t.p.bindings(address) {
			t.visitMemory(variable)
		}
	default:
		t.lost = true
	}
}

// visitStoresTo visits what is stored in a local variable, also by the closures that capture it.
func (t *trace) visitStoresTo(address ssa.Value) {
	for _, use := range *address.Referrers() {
		switch use := use.(type) {
		case *ssa.UnOp:
		case *ssa.Store:
			t.lost = t.lost || use.Addr != address
			t.visit(use.Val)
		case *ssa.MakeClosure:
			t.visitStoresTo(use.Fn.(*ssa.Function).FreeVars[slices.Index(use.Bindings, address)])
		default:
			t.lost = true
		}
	}
}

func (t *trace) visitVariable(variable *types.Var) {
	if variable == nil {
		t.lost = true
		return
	}
	t.choices = true
	t.open = t.open || variable.Exported() && t.p.library[variable.Pkg()]
	t.lost = t.lost || t.p.untracked[variable]
	t.pooled = t.pooled || !t.p.Owns(variable.Pkg())
	t.visitAll(t.p.stores[variable])
}

func (t *trace) visitResult(call *ssa.Call, i int) {
	if builtin, ok := call.Call.Value.(*ssa.Builtin); ok {
		t.lost = t.lost || builtin.Name() != "append" && builtin.Name() != "ssa:wrapnilchk"
		for _, arg := range call.Call.Args {
			t.visit(arg)
		}
		return
	}
	callees, targets := t.p.callees(&call.Call)
	t.open = t.open || targets.Open
	t.lost = t.lost || targets.Guessed
	var results []ssa.Value
	for _, callee := range callees {
		t.lost = t.lost || callee.Blocks == nil
		for _, block := range callee.Blocks {
			if exit, ok := block.Instrs[len(block.Instrs)-1].(*ssa.Return); ok {
				results = append(results, exit.Results[i])
			}
		}
	}
	t.visitAll(results)
}

func (t *trace) visitParameter(parameter *ssa.Parameter) {
	fn := parameter.Parent()
	i := slices.Index(fn.Params, parameter)
	named, isNamed := types.Unalias(Deref(parameter.Type())).(*types.Named)
	isPrivate := isNamed && !named.Obj().Exported() && !types.IsInterface(named) && i == 0 && fn.Signature.Recv() != nil
	if fn.Object() != nil && fn.Object().Exported() && t.p.library[fn.Object().Pkg()] && !isPrivate {
		t.open = true
	}
	if t.p.mayBeReflected(fn) {
		t.lost = true
	}
	var passed []ssa.Value
	for _, call := range t.p.CallsOf(fn) {
		args := arguments(call.Common())
		switch {
		case i == 0 && call.Common().IsInvoke():
			passed = append(passed, t.p.boxes.at(parameter.Type())...)
		case i < len(args):
			passed = append(passed, args[i])
		}
	}
	t.visitAll(passed)
}

// mayBeReflected reports whether fn may be in an interface, where reflection can call it, as dependency injection does.
func (p *Program) mayBeReflected(fn *ssa.Function) bool {
	return p.isValue[fn] && p.boxes.at(fn.Signature) != nil
}

// bindings returns the values that closures capture as v.
func (p *Program) bindings(v *ssa.FreeVar) []ssa.Value {
	i := slices.Index(v.Parent().FreeVars, v)
	var bound []ssa.Value
	for _, closure := range p.closures[v.Parent()] {
		bound = append(bound, closure.Bindings[i])
	}
	return bound
}

// isEmptySlice reports whether array is that of a make with length 0 and a constant capacity.
func isEmptySlice(array *ssa.Alloc) bool {
	length, ok := (*array.Referrers())[0].(*ssa.Slice).High.(*ssa.Const)
	return ok && length.Int64() == 0
}
