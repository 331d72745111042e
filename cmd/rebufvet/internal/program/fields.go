package program

import (
	"go/types"
	"slices"
	"strings"

	"golang.org/x/tools/go/ssa"
)

// IsAlwaysNil reports whether v is a function or an interface that is read from a field which the program never sets,
// such as that of an option which it does not use. Reflection can set an exported field, protobuf's runtime any field
// of a message, and a sealed package's stores are not seen.
func (p *Program) IsAlwaysNil(v ssa.Value) bool {
	load, ok := isLoad(v)
	if !ok || !types.IsInterface(v.Type()) && !isSignature(v.Type()) {
		return false
	}
	address, ok := load.X.(*ssa.FieldAddr)
	if !ok || !p.reached[load.Parent()] {
		return false
	}
	field := PlaceOf(address)
	if field == nil || field.Exported() || p.untracked[field] || IsSealed(field.Pkg().Path()) || IsMessage(address.X.Type()) {
		return false
	}
	isSet := slices.ContainsFunc(p.stores[field], func(stored ssa.Value) bool { return !is[*ssa.Const](stored) })
	return !isSet && !p.isOpenTo(field.Pkg())
}

func isSignature(t types.Type) bool {
	_, ok := t.Underlying().(*types.Signature)
	return ok
}

// isOpenTo reports whether code outside the program may set pkg's fields. If a root is a library, its callers may use
// the user's other packages, or hand it a value of one of pkg's types, such as an option.
func (p *Program) isOpenTo(pkg *types.Package) bool {
	mentions := func(t types.Type) bool { return strings.Contains(t.String(), pkg.Path()+".") }
	for root, isLibrary := range p.library {
		if !isLibrary {
			continue
		}
		if p.Owns(pkg) && !p.roots[pkg] {
			return true
		}
		for _, name := range root.Scope().Names() {
			object := root.Scope().Lookup(name)
			if !object.Exported() {
				continue
			}
			if mentions(object.Type()) || mentions(object.Type().Underlying()) {
				return true
			}
			for method := range types.NewMethodSet(types.NewPointer(object.Type())).Methods() {
				if mentions(method.Type()) {
					return true
				}
			}
		}
	}
	return false
}

// FunctionsIn returns the functions that the program puts in the fields of the named struct, if it is one.
func (p *Program) FunctionsIn(path, name string) []*ssa.Function {
	pkg := p.SSA.ImportedPackage(path)
	if pkg == nil || pkg.Type(name) == nil {
		return nil
	}
	fields, ok := pkg.Type(name).Type().Underlying().(*types.Struct)
	if !ok {
		return nil
	}
	var functions []*ssa.Function
	for field := range fields.Fields() {
		if isSignature(field.Type()) && (len(p.stores[field]) > 0 || p.untracked[field]) {
			targets := p.follow(field.Type(), p.stores[field]...)
			if p.untracked[field] {
				targets = p.Guess(field.Type())
			}
			functions = append(functions, targets.Functions...)
		}
	}
	return functions
}

// MadeWith returns the types that v was surely made with: those in the interfaces that its constructor was given, as a
// logger's is given a core. A constructor is a function of pkg. It returns nil if v cannot be followed to those alone.
func (p *Program) MadeWith(v ssa.Value, pkg *types.Package) []types.Type {
	found := p.trace(func(v ssa.Value) bool {
		call, ok := v.(*ssa.Call)
		return ok && call.Call.StaticCallee() != nil && PackageOf(call.Call.StaticCallee()) == pkg
	}, v)
	if found.lost || found.pooled {
		return nil
	}
	var given []types.Type
	for _, source := range found.sources {
		for _, arg := range source.(*ssa.Call).Call.Args {
			if !types.IsInterface(arg.Type()) {
				continue
			}
			if targets := p.TargetsOf(arg); !targets.Guessed && !targets.Pooled {
				given = append(given, targets.Types...)
			}
		}
	}
	return given
}
