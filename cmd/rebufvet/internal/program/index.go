package program

import (
	"go/token"
	"go/types"
	"maps"
	"slices"

	"golang.org/x/tools/go/ssa"
	"golang.org/x/tools/go/types/typeutil"
)

// An index lists the reachable functions, and what SSA does not link: callers, and stores
// to memory. Every list is in the order of discovery, which is the same on every run.
type index struct {
	code *ssa.Program
	// isEntry says whether every method of a package is taken to be called, once its type is in an interface.
	isEntry func(*types.Package) bool
	// Functions are those that can run.
	Functions []*ssa.Function
	reached   map[*ssa.Function]bool
	scanned   int // how many of Functions have been indexed

	callers      map[*ssa.Function][]ssa.CallInstruction
	invokes      map[string][]ssa.CallInstruction // calls of interface methods, by method name
	dynamicCalls byType[ssa.CallInstruction]      // calls of function values, by signature
	closures     map[*ssa.Function][]*ssa.MakeClosure
	values       byType[*ssa.Function] // functions that are used as values, by signature
	isValue      map[*ssa.Function]bool
	boxed        []types.Type                  // the types that are put in interfaces
	boxes        byType[ssa.Value]             // the values of each
	withMethod   map[string][]*types.Selection // the methods of those types, by name

	stores    map[*types.Var][]ssa.Value // to fields and package variables
	loads     map[*types.Var][]ssa.Value // addresses or values of them that are read
	untracked map[*types.Var]bool        // those that may be written through a pointer
	elements  byType[ssa.Value]          // what is put in any slice, map or channel, by its type
	receives  byType[ssa.Value]          // what is received from channels, by its type
	descUses  map[*ssa.Global][]ssa.Instruction
}

// byType holds a list for each distinct type.
type byType[T any] struct{ lists typeutil.Map }

func (b *byType[T]) at(t types.Type) []T {
	list, _ := b.lists.At(t).([]T)
	return list
}

func (b *byType[T]) add(t types.Type, item T) { b.lists.Set(t, append(b.at(t), item)) }

func newIndex(code *ssa.Program, isEntry func(*types.Package) bool) index {
	return index{
		code: code, isEntry: isEntry, reached: map[*ssa.Function]bool{}, callers: map[*ssa.Function][]ssa.CallInstruction{},
		invokes: map[string][]ssa.CallInstruction{}, closures: map[*ssa.Function][]*ssa.MakeClosure{},
		isValue: map[*ssa.Function]bool{}, withMethod: map[string][]*types.Selection{},
		stores: map[*types.Var][]ssa.Value{}, loads: map[*types.Var][]ssa.Value{}, untracked: map[*types.Var]bool{},
		descUses: map[*ssa.Global][]ssa.Instruction{},
	}
}

// addEntries indexes what a root package can run: all of a library, or what main reaches.
func (x *index) addEntries(pkg *ssa.Package, library bool) {
	x.reach(pkg.Func("init"))
	x.reach(pkg.Func("main"))
	for _, name := range slices.Sorted(maps.Keys(pkg.Members)) {
		if library {
			x.reachMember(pkg.Members[name])
		}
	}
	for ; x.scanned < len(x.Functions); x.scanned++ {
		for _, block := range x.Functions[x.scanned].Blocks {
			for _, instr := range block.Instrs {
				x.scanOperands(instr)
				x.scan(instr)
			}
		}
	}
}

func (x *index) reachMember(member ssa.Member) {
	switch member := member.(type) {
	case *ssa.Function:
		if member.TypeParams() == nil {
			x.reach(member)
		}
	case *ssa.Type:
		named, ok := member.Type().(*types.Named)
		if !ok || named.TypeParams() != nil || types.IsInterface(named) {
			return
		}
		for method := range named.Methods() {
			x.reach(x.code.FuncValue(method))
		}
	}
}

func (x *index) reach(fn *ssa.Function) {
	if fn != nil && !x.reached[fn] {
		x.reached[fn] = true
		x.Functions = append(x.Functions, fn)
	}
}

// scanOperands notes the functions and package variables that an instruction names.
func (x *index) scanOperands(instr ssa.Instruction) {
	var callee *ssa.Value
	if call, ok := instr.(ssa.CallInstruction); ok {
		callee = &call.Common().Value
	}
	var space [8]*ssa.Value
	for _, operand := range instr.Operands(space[:0]) {
		switch v := (*operand).(type) {
		case *ssa.Function:
			x.reach(v)
			if operand != callee && !x.isValue[v] && !onlyCalled(instr) {
				x.isValue[v] = true
				x.values.add(v.Signature, v)
			}
		case *ssa.Global:
			variable, _ := v.Object().(*types.Var)
			x.scanAddressUse(variable, v, instr)
			if IsNamed(Deref(v.Type()), GRPCPath, "ServiceDesc") {
				x.descUses[v] = append(x.descUses[v], instr)
			}
		}
	}
}

// onlyCalled reports whether instr makes a closure that is never passed on or stored.
func onlyCalled(instr ssa.Instruction) bool {
	closure, ok := instr.(*ssa.MakeClosure)
	return ok && !slices.ContainsFunc(*closure.Referrers(), func(use ssa.Instruction) bool {
		call, isCall := use.(ssa.CallInstruction)
		return !isCall || slices.Contains(call.Common().Args, ssa.Value(closure))
	})
}

// scanAddressUse notes what use does with address, which is that of a field or a package variable.
func (x *index) scanAddressUse(variable *types.Var, address ssa.Value, use ssa.Instruction) {
	switch use := use.(type) {
	case *ssa.Store:
		if use.Addr == address {
			x.stores[variable] = append(x.stores[variable], use.Val)
			return
		}
	case *ssa.UnOp:
		x.loads[variable] = append(x.loads[variable], use)
		return
	}
	x.untracked[variable] = true
	x.loads[variable] = append(x.loads[variable], address)
}

func (x *index) scan(instr ssa.Instruction) {
	switch instr := instr.(type) {
	case ssa.CallInstruction:
		x.scanCall(instr)
	case *ssa.MakeClosure:
		fn := instr.Fn.(*ssa.Function)
		x.closures[fn] = append(x.closures[fn], instr)
	case *ssa.MakeInterface:
		x.box(instr.X)
	case *ssa.FieldAddr:
		for _, use := range *instr.Referrers() {
			x.scanAddressUse(fieldOf(instr.X.Type(), instr.Field), instr, use)
		}
	case *ssa.Field:
		field := fieldOf(instr.X.Type(), instr.Field)
		x.loads[field] = append(x.loads[field], instr)
	case *ssa.Store:
		element, ok := instr.Addr.(*ssa.IndexAddr)
		if ok && !isLiteral(element.X) {
			x.addElement(instr.Val)
		}
	case *ssa.MapUpdate:
		x.addElement(instr.Key)
		x.addElement(instr.Value)
	case *ssa.Send:
		x.addElement(instr.X)
	case *ssa.UnOp:
		if instr.Op == token.ARROW {
			x.receives.add(channelElement(instr.X), instr)
		}
	case *ssa.Select:
		for _, state := range instr.States {
			if state.Send != nil {
				x.addElement(state.Send)
			} else {
				x.receives.add(channelElement(state.Chan), instr)
			}
		}
	case *ssa.ChangeType:
		x.scanConversion(instr)
	}
}

// isLiteral reports whether v is a new array, as for a slice literal, whose elements are found from it.
func isLiteral(v ssa.Value) bool {
	_, ok := v.(*ssa.Alloc)
	return ok
}

func (x *index) addElement(v ssa.Value) {
	basic, ok := v.Type().Underlying().(*types.Basic)
	if !ok || basic.Info()&types.IsString != 0 {
		x.elements.add(v.Type(), v)
	}
}

// scanConversion gives up on the fields of a struct that is converted from another, which had fields of its own.
func (x *index) scanConversion(conversion *ssa.ChangeType) {
	to, ok := Deref(conversion.Type()).Underlying().(*types.Struct)
	from := Deref(conversion.X.Type()).Underlying()
	if !ok || from == types.Type(to) {
		return
	}
	for i := range to.NumFields() {
		x.untracked[fieldOf(to, i)] = true
		x.untracked[fieldOf(from, i)] = true
	}
}

func (x *index) scanCall(call ssa.CallInstruction) {
	common := call.Common()
	builtin, isBuiltin := common.Value.(*ssa.Builtin)
	switch callee := common.StaticCallee(); {
	case callee != nil:
		x.callers[callee] = append(x.callers[callee], call)
	case common.IsInvoke():
		name := common.Method.Name()
		if x.invokes[name] == nil {
			for _, method := range x.withMethod[name] {
				x.reach(x.code.MethodValue(method))
			}
		}
		x.invokes[name] = append(x.invokes[name], call)
	case !isBuiltin:
		x.dynamicCalls.add(common.Signature(), call)
	case builtin.Name() == "copy":
		slice, ok := common.Args[1].Type().Underlying().(*types.Slice)
		if ok && !isNumber(slice.Elem()) {
			x.elements.add(slice.Elem(), common.Args[1])
		}
	}
}

func isNumber(t types.Type) bool {
	basic, ok := t.Underlying().(*types.Basic)
	return ok && basic.Info()&types.IsNumeric != 0
}

func (x *index) box(v ssa.Value) {
	t := v.Type()
	x.boxes.add(t, v)
	if len(x.boxes.at(t)) > 1 {
		return
	}
	x.boxed = append(x.boxed, t)
	for method := range x.code.MethodSets.MethodSet(t).Methods() {
		name := method.Obj().Name()
		x.withMethod[name] = append(x.withMethod[name], method)
		// Sealed packages call methods too, as net/http does ServeHTTP.
		if x.invokes[name] != nil || x.isEntry(method.Obj().Pkg()) {
			x.reach(x.code.MethodValue(method))
		}
	}
}

// CallsOf returns the calls that may run fn, directly, through an interface, or as a value.
func (x *index) CallsOf(fn *ssa.Function) []ssa.CallInstruction {
	calls := slices.Clone(x.callers[fn])
	if x.isValue[fn] {
		calls = append(calls, x.dynamicCalls.at(fn.Signature)...)
	}
	receiver := fn.Signature.Recv()
	if receiver == nil || x.boxes.at(receiver.Type()) == nil {
		return calls
	}
	for _, call := range x.invokes[fn.Object().Name()] {
		if types.AssignableTo(receiver.Type(), call.Common().Value.Type()) {
			calls = append(calls, call)
		}
	}
	return calls
}

// CalledNames returns the full names of the functions and interface methods that can be called.
func (x *index) CalledNames() map[string]bool {
	names := map[string]bool{}
	for _, fn := range x.Functions {
		names[FullName(fn)] = true
	}
	for _, calls := range x.invokes {
		for _, call := range calls {
			names[CalleeName(call.Common())] = true
		}
	}
	return names
}

// callsNamed returns the direct calls of the functions with these full names, which are of one package.
func (x *index) callsNamed(path string, names ...string) []ssa.CallInstruction {
	var calls []ssa.CallInstruction
	for _, fn := range x.Functions {
		pkg := PackageOf(fn)
		if pkg != nil && pkg.Path() == path && slices.Contains(names, FullName(fn)) {
			calls = append(calls, x.callers[fn]...)
		}
	}
	return calls
}

// IsSentinel reports whether a package variable is only ever set by its declaration, to a new error.
func (x *index) IsSentinel(global *ssa.Global) bool {
	variable, _ := global.Object().(*types.Var)
	stores := x.stores[variable]
	if len(stores) != 1 || x.untracked[variable] {
		return false
	}
	call, ok := stores[0].(*ssa.Call)
	return ok && call.Parent().Synthetic != "" && slices.Contains(errorMakers, CalleeName(&call.Call))
}

var errorMakers = []string{"errors.New", "fmt.Errorf", GRPCPath + "/status.Error", GRPCPath + "/status.Errorf"}

func isLoad(v ssa.Value) (*ssa.UnOp, bool) {
	load, ok := v.(*ssa.UnOp)
	return load, ok && load.Op == token.MUL
}
