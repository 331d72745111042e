package program

import (
	"cmp"
	"go/token"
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
	// Served has a registration of each procedure that is known to have one.
	Served map[string]ssa.Instruction
	// HandWritten are the registrations that generated code does not make. They may serve any name.
	HandWritten []ssa.CallInstruction
	// Clients are the calls that make a client whose replies may be borrowed.
	Clients []ssa.CallInstruction
	// ClientMethods are those through which every client's calls go.
	ClientMethods []*ssa.Function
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
		if !p.inConnectFile(call.Pos()) {
			c.HandWritten = append(c.HandWritten, call)
		}
	}
	if len(c.HandWritten) > 0 {
		for _, procedure := range p.writtenProcedures() {
			c.Served[procedure] = cmp.Or[ssa.Instruction](c.Served[procedure], c.HandWritten[0])
		}
	}
	for _, fn := range p.Functions {
		if strings.HasPrefix(FullName(fn), "(*"+connectPath+".Client).Call") {
			c.ClientMethods = append(c.ClientMethods, fn)
		}
	}
	return c
}

// writtenProcedures returns the constants that are put in a connect.Spec, other than by generated code.
func (p *Program) writtenProcedures() (procedures []string) {
	pkg := p.SSA.ImportedPackage(connectPath)
	field, _, _ := types.LookupFieldOrMethod(pkg.Type("Spec").Type(), false, nil, "Procedure")
	for _, fn := range p.Functions {
		if !p.Written(fn) || p.inConnectFile(fn.Pos()) {
			continue
		}
		for _, block := range fn.Blocks {
			for _, instr := range block.Instrs {
				procedures = append(procedures, p.namesStoredIn(field, instr)...)
			}
		}
	}
	return procedures
}

// namesStoredIn returns the constants that instr may store in field.
func (p *Program) namesStoredIn(field types.Object, instr ssa.Instruction) (names []string) {
	store, isStore := instr.(*ssa.Store)
	if !isStore {
		return nil
	}
	address, isField := store.Addr.(*ssa.FieldAddr)
	if !isField || fieldOf(address.X.Type(), address.Field) != field {
		return nil
	}
	for _, source := range p.traceNames(store.Val).sources {
		name, _ := constantString(source)
		names = append(names, name)
	}
	return names
}

func (p *Program) inConnectFile(pos token.Pos) bool {
	return strings.HasSuffix(p.SSA.Fset.Position(pos).Filename, ".connect.go")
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
