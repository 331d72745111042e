// Package program loads Go packages, and answers the questions about them that do not
// depend on the order of execution: which gRPC methods are served and scoped, which
// values can reach an interface, and who reads a field.
package program

import (
	"go/types"
	"slices"
	"strings"

	"golang.org/x/tools/go/ssa"
)

// The import paths of the two libraries that the analysis knows by name.
const (
	RebufPath = "github.com/rebuf/rebuf"
	GRPCPath  = "google.golang.org/grpc"
)

// A Program is the code that some root packages can reach.
type Program struct {
	index
	SSA *ssa.Program
	// Methods are the registered gRPC methods, sorted by name. A name appears once for
	// each implementation and server.
	Methods []*Method
	// Unread are the registrations whose service descriptions could not be read.
	Unread []ssa.Instruction

	modules    map[*types.Package]string
	ownModules map[string]bool
	library    map[*types.Package]bool // roots that code outside the program can call
	roots      map[*types.Package]bool
	rebuf      map[*types.Package]bool // rebuf and what it imports
	targets    map[ssa.Value]*Targets
	handed     []*ssa.Function // what sealedCallbacks has found, or nil
}

// Program returns the program of the given roots, which are some of s.Roots.
func (s *Source) Program(roots ...*ssa.Package) *Program {
	modules := s.modules
	p := &Program{
		SSA: roots[0].Prog, modules: modules, ownModules: map[string]bool{},
		library: map[*types.Package]bool{}, roots: map[*types.Package]bool{}, rebuf: map[*types.Package]bool{},
		targets: map[ssa.Value]*Targets{},
	}
	if rebuf := p.SSA.ImportedPackage(RebufPath); rebuf != nil {
		addWithImports(p.rebuf, rebuf.Pkg)
	}
	linked := map[*types.Package]bool{}
	for _, root := range roots {
		if root.Pkg.Name() == "main" {
			addWithImports(linked, root.Pkg)
		}
	}
	for _, root := range roots {
		p.roots[root.Pkg] = true
		p.library[root.Pkg] = !linked[root.Pkg]
		p.ownModules[modules[root.Pkg]] = true
	}
	p.index = newIndex(p.SSA, p.Owns)
	for _, root := range roots {
		p.addEntries(root, p.library[root.Pkg])
	}
	p.findMethods()
	for _, method := range p.Methods {
		if method.Receiver == nil {
			continue
		}
		if named, ok := types.Unalias(Deref(method.Receiver)).(*types.Named); ok {
			p.ownModules[modules[named.Obj().Pkg()]] = true
		}
	}
	delete(p.ownModules, "") // the standard library
	delete(p.ownModules, GRPCPath)
	return p
}

func addWithImports(set map[*types.Package]bool, pkg *types.Package) {
	if set[pkg] {
		return
	}
	set[pkg] = true
	for _, imported := range pkg.Imports() {
		addWithImports(set, imported)
	}
}

// Owns reports whether pkg is the user's code: that of a module with a root package or a handler.
func (p *Program) Owns(pkg *types.Package) bool {
	return !p.rebuf[pkg] && (p.roots[pkg] || p.ownModules[p.modules[pkg]])
}

// IsRebuf reports whether pkg is rebuf, or one that it imports.
func (p *Program) IsRebuf(pkg *types.Package) bool { return p.rebuf[pkg] }

// Distrusts reports whether the contracts of standard interfaces do not cover t. That goes for the
// user's types, and for those of any package that imports rebuf, whose Close may end a loan.
func (p *Program) Distrusts(t types.Type) bool {
	named, isNamed := types.Unalias(Deref(t)).(*types.Named)
	if !isNamed || named.Obj().Pkg() == nil {
		return p.OwnsType(t)
	}
	isRebuf := func(pkg *types.Package) bool { return pkg.Path() == RebufPath }
	return p.OwnsType(t) || slices.ContainsFunc(named.Obj().Pkg().Imports(), isRebuf)
}

// OwnsType reports whether the user's code declares t, or what t points to.
func (p *Program) OwnsType(t types.Type) bool {
	named, ok := types.Unalias(Deref(t)).(*types.Named)
	return !ok || p.Owns(named.Obj().Pkg())
}

// Written reports whether fn is the user's code, and not generated from a .proto file or by the compiler.
func (p *Program) Written(fn *ssa.Function) bool {
	return fn.Syntax() != nil && p.Owns(PackageOf(fn)) && !p.inGeneratedFile(fn)
}

// Declares is Written, for a method that may be reached through one of the compiler's wrappers.
func (p *Program) Declares(fn *ssa.Function) bool {
	method, ok := fn.Object().(*types.Func)
	return ok && p.SSA.FuncValue(method.Origin()) != nil && p.Written(p.SSA.FuncValue(method.Origin()))
}

func (p *Program) inGeneratedFile(fn *ssa.Function) bool {
	return strings.HasSuffix(p.SSA.Fset.Position(fn.Pos()).Filename, ".pb.go")
}
