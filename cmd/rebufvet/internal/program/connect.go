package program

import (
	"go/types"
	"slices"
	"strings"

	"golang.org/x/tools/go/ssa"
)

const (
	connectV1Path = "connectrpc.com/connect"
	connectPath   = connectV1Path + "/v2"
)

// Connect is where a program uses Connect, whose handlers and clients the analysis does not follow.
type Connect struct {
	// Generated are the procedures that linked packages have constants for, served or not.
	Generated []string
	// Served has a registration of each generated procedure that has one.
	Served map[string]ssa.Instruction
	// HandWritten are the registrations whose procedures are not known.
	HandWritten []ssa.CallInstruction
	// Clients are the calls that make a client whose replies may be borrowed.
	Clients []ssa.CallInstruction
}

// Connect finds the program's use of Connect. Version 1 cannot borrow, but its handlers
// should not go unmentioned.
func (p *Program) Connect() Connect {
	const adapter = RebufPath + "/rebufconnect"
	c := Connect{Served: map[string]ssa.Instruction{}, Clients: p.callsNamed(adapter, adapter+".NewClient")}
	for _, pkg := range p.SSA.AllPackages() {
		procedures := generatedProcedures(pkg)
		c.Generated = append(c.Generated, procedures...)
		for _, procedure := range procedures {
			if call := p.connectRegistration(pkg, procedure); call != nil {
				c.Served[procedure] = call
			}
		}
	}
	const server = "(*" + connectPath + ".Server)."
	for _, call := range p.callsNamed(connectPath, server+"Register", server+"SetUnknownHandler") {
		if !strings.HasSuffix(p.SSA.Fset.Position(call.Pos()).Filename, ".connect.go") {
			c.HandWritten = append(c.HandWritten, call)
		}
	}
	return c
}

func generatedProcedures(pkg *ssa.Package) (procedures []string) {
	isConnect := func(imported *types.Package) bool {
		return imported.Path() == connectPath || imported.Path() == connectV1Path
	}
	if !slices.ContainsFunc(pkg.Pkg.Imports(), isConnect) {
		return nil
	}
	for name, member := range pkg.Members {
		constant, ok := member.(*ssa.NamedConst)
		if !ok || !strings.HasSuffix(name, "Procedure") {
			continue
		}
		if value, _ := constantString(constant.Value); strings.Count(value, "/") == 2 {
			procedures = append(procedures, value)
		}
	}
	return procedures
}

// connectRegistration returns a use of the function in pkg that serves a procedure, or nil.
func (p *Program) connectRegistration(pkg *ssa.Package, procedure string) ssa.Instruction {
	service := procedure[:strings.LastIndex(procedure, "/")]
	service = goName(service[strings.LastIndexAny(service, "./")+1:])
	for _, name := range []string{"Register" + service + "Handler", "New" + service + "Handler"} {
		if fn := pkg.Func(name); fn != nil && len(p.CallsOf(fn)) > 0 {
			return p.CallsOf(fn)[0]
		}
	}
	return nil
}
