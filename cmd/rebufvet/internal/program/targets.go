package program

import (
	"go/types"
	"slices"
	"strings"

	"golang.org/x/tools/go/ssa"
)

// Targets are what an interface or a function value may hold.
type Targets struct {
	Types     []types.Type
	Functions []*ssa.Function
	// Open means that it may also hold something from outside the program.
	Open bool
	// Guessed means that the lists have all that fits its type, since the value could not be followed.
	Guessed bool
	// Pooled means that some of them may belong to other values, such as other loggers.
	Pooled bool
}

// TargetsOf returns what v, an interface or a function, may hold.
func (p *Program) TargetsOf(v ssa.Value) *Targets {
	targets, known := p.targets[v]
	if targets != nil {
		return targets
	}
	if known {
		return p.Guess(v.Type()) // v depends on itself
	}
	p.targets[v] = nil
	targets = p.follow(v.Type(), v)
	p.targets[v] = targets
	return targets
}

// follow returns the targets of values that have type t, or are lists of that.
func (p *Program) follow(t types.Type, values ...ssa.Value) *Targets {
	isSource := isFunction
	if types.IsInterface(t) {
		isSource = is[*ssa.MakeInterface]
	}
	found := p.trace(isSource, values...)
	targets := &Targets{Open: found.open, Pooled: found.pooled}
	for _, source := range found.sources {
		targets.add(source, t)
	}
	if found.lost || !found.open && len(found.sources) == 0 {
		targets = p.Guess(t)
		targets.Open = targets.Open || found.open
	}
	return targets
}

func (t *Targets) add(source ssa.Value, want types.Type) {
	switch source := source.(type) {
	case *ssa.MakeInterface:
		have := source.X.Type()
		isHave := func(other types.Type) bool { return types.Identical(have, other) }
		if types.AssignableTo(have, want) && !slices.ContainsFunc(t.Types, isHave) {
			t.Types = append(t.Types, have)
		}
	case *ssa.MakeClosure:
		t.add(source.Fn, want)
	case *ssa.Function:
		if types.Identical(source.Signature, want.Underlying()) && !slices.Contains(t.Functions, source) {
			t.Functions = append(t.Functions, source)
		}
	}
}

// Guess returns everything in the program that fits t.
func (p *Program) Guess(t types.Type) *Targets {
	targets := &Targets{Guessed: true}
	for _, isLibrary := range p.library {
		targets.Open = targets.Open || isLibrary
	}
	// Sealed packages make values too, though none of a type that names the user's.
	targets.Open = targets.Open || !p.mentionsOwn(t)
	if !types.IsInterface(t) {
		targets.Functions = p.values.at(t.Underlying())
		return targets
	}
	targets.Types = p.Implementations(t.Underlying().(*types.Interface))
	return targets
}

func (p *Program) mentionsOwn(t types.Type) bool {
	if named, ok := types.Unalias(Deref(t)).(*types.Named); ok {
		pkg := named.Obj().Pkg()
		return pkg != nil && (p.Owns(pkg) || pkg.Path() == GRPCPath || p.modules[pkg] != "" && !IsSealed(pkg.Path()))
	}
	signature, ok := t.(*types.Signature)
	return ok && slices.ContainsFunc(slices.Collect(signature.Params().Variables()), func(v *types.Var) bool {
		return p.mentionsOwn(v.Type())
	})
}

// Implementations returns the types that implement methods, of those that the program puts in interfaces.
func (p *Program) Implementations(methods *types.Interface) []types.Type {
	if methods.NumMethods() == 0 {
		return p.boxed
	}
	var found []types.Type
	for _, method := range p.withMethod[methods.Method(0).Name()] {
		if types.Implements(method.Recv(), methods) {
			found = append(found, method.Recv())
		}
	}
	return found
}

// callees returns the functions that a call may run.
func (p *Program) callees(call *ssa.CallCommon) ([]*ssa.Function, *Targets) {
	if callee := call.StaticCallee(); callee != nil {
		return []*ssa.Function{callee}, &Targets{}
	}
	targets := p.TargetsOf(call.Value)
	if targets.Guessed {
		return nil, targets
	}
	callees := slices.Clone(targets.Functions)
	for _, t := range targets.Types {
		callees = append(callees, p.MethodOf(t, call.Method.Pkg(), call.Method.Name()))
	}
	return callees, targets
}

// WrappedBy returns the user's types that a value of the foreign type t may hold in its fields,
// as an interface with the given method. A bufio.Writer, for one, passes large writes on to those.
func (p *Program) WrappedBy(t types.Type, method string) []types.Type {
	var own []types.Type
	seen := map[*types.Struct]bool{}
	for queue := []types.Type{t}; len(queue) > 0; queue = queue[1:] {
		fields, ok := Deref(queue[0]).Underlying().(*types.Struct)
		if !ok || seen[fields] {
			continue
		}
		seen[fields] = true
		for field := range fields.Fields() {
			held := field.Type()
			if slice, isSlice := held.Underlying().(*types.Slice); isSlice {
				held = slice.Elem()
			}
			if p.SSA.MethodSets.MethodSet(held).Lookup(nil, method) == nil {
				continue
			}
			inner := []types.Type{held}
			if types.IsInterface(held) {
				inner = p.follow(held, p.stores[field.Origin()]...).Types
			}
			for _, next := range inner {
				if !p.OwnsType(next) {
					queue = append(queue, next)
				} else if !slices.Contains(own, next) {
					own = append(own, next)
				}
			}
		}
	}
	return own
}

// HookMethods returns the user's methods that implement those of the named interface. With anyModule,
// it adds those of every other package but the interface's own.
func (p *Program) HookMethods(path, name string, anyModule bool) []*ssa.Function {
	pkg := p.SSA.ImportedPackage(path)
	if pkg == nil || pkg.Type(name) == nil {
		return nil
	}
	methods, ok := pkg.Type(name).Type().Underlying().(*types.Interface)
	if !ok {
		return nil
	}
	// Reflection finds them in types that are never put in an interface, so all declared ones count.
	candidates := p.ownTypes()
	if anyModule {
		for _, t := range p.Implementations(methods) {
			named, isNamed := types.Unalias(Deref(t)).(*types.Named)
			if isNamed && !p.OwnsType(t) && named.Obj().Pkg() != pkg.Pkg {
				candidates = append(candidates, t)
			}
		}
	}
	var hooks []*ssa.Function
	for _, t := range candidates {
		if !types.Implements(t, methods) {
			continue
		}
		for method := range methods.Methods() {
			hooks = append(hooks, p.MethodOf(t, method.Pkg(), method.Name()))
		}
	}
	return hooks
}

// ownTypes returns pointers to the types that the user's packages declare, in order of name.
func (p *Program) ownTypes() []types.Type {
	linked := map[*types.Package]bool{}
	for root := range p.roots {
		addWithImports(linked, root)
	}
	var own []types.Type
	for pkg := range linked {
		for _, name := range pkg.Scope().Names() {
			named, ok := pkg.Scope().Lookup(name).Type().(*types.Named)
			if ok && p.Owns(pkg) && named.Obj() == pkg.Scope().Lookup(name) && named.TypeParams() == nil {
				own = append(own, types.NewPointer(named))
			}
		}
	}
	slices.SortFunc(own, func(a, b types.Type) int { return strings.Compare(a.String(), b.String()) })
	return own
}

func is[T ssa.Value](v ssa.Value) bool {
	_, ok := v.(T)
	return ok
}

func isFunction(v ssa.Value) bool { return is[*ssa.Function](v) || is[*ssa.MakeClosure](v) }
