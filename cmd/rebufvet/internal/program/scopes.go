package program

import (
	"strings"

	"golang.org/x/tools/go/ssa"
)

// Scopes are the method names that a program gives to WithScopes and WithMessageScopes.
type Scopes struct {
	Names []ScopedName
	// Unread are the calls with a name that is not a constant.
	Unread []ssa.Instruction
}

// A ScopedName is one name in one call.
type ScopedName struct {
	Name  string
	Whole bool // the call is of WithMessageScopes
	Call  ssa.Instruction
}

// Scopes returns the program's scoped names.
func (p *Program) Scopes() Scopes {
	const whole = RebufPath + ".WithMessageScopes"
	var scopes Scopes
	for _, call := range p.callsNamed(RebufPath, RebufPath+".WithScopes", whole) {
		if p.rebuf[PackageOf(call.Parent())] {
			continue
		}
		found := p.traceNames(call.Common().Args[0])
		for _, source := range found.sources {
			name, _ := constantString(source)
			scopes.Names = append(scopes.Names, ScopedName{name, CalleeName(call.Common()) == whole, call})
		}
		if found.lost || found.open {
			scopes.Unread = append(scopes.Unread, call)
		}
	}
	return scopes
}

// traceNames follows a list of strings to its constants. Every program writes to slices of
// strings somewhere, so only a list that was made to be filled is taken to have been.
func (p *Program) traceNames(list ssa.Value) *trace {
	t := &trace{p: p, visited: map[ssa.Value]bool{}, literalsOnly: true}
	t.isSource = func(v ssa.Value) bool {
		_, ok := constantString(v)
		return ok
	}
	t.visit(list)
	return t
}

// GeneratedNames returns the values of the generated FullMethodName constants in every loaded package.
func (p *Program) GeneratedNames() map[string]bool {
	names := map[string]bool{}
	for _, pkg := range p.SSA.AllPackages() {
		for name, member := range pkg.Members {
			if c, ok := member.(*ssa.NamedConst); ok && strings.HasSuffix(name, "_FullMethodName") {
				value, _ := constantString(c.Value)
				names[value] = true
			}
		}
	}
	return names
}
