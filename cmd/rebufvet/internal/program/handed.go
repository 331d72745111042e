package program

import (
	"go/types"
	"slices"

	"golang.org/x/tools/go/ssa"
)

// This file finds the functions that are given a context by code whose source is not followed.

// callHooks names the methods of credentials and stats handlers, which gRPC gives the context of a client's call.
var callHooks = []string{"GetRequestMetadata", "TagRPC", "HandleRPC"}

func isCallHook(fn *ssa.Function) bool {
	return fn.Signature.Recv() != nil && slices.Contains(callHooks, fn.Name())
}

// sealedCallbacks returns the functions that take or return a context, and that the program hands to a sealed
// package: as an argument, like that of pprof.Do, or in a field, like an HTTP transport's DialContext.
func (p *Program) sealedCallbacks() []*ssa.Function {
	if p.handed != nil {
		return p.handed
	}
	p.handed = []*ssa.Function{}
	for _, fn := range p.Functions {
		for _, block := range fn.Blocks {
			for _, instr := range block.Instrs {
				for _, v := range givenToSealed(instr) {
					if isContextCallback(v.Type()) {
						p.handed = append(p.handed, p.TargetsOf(v).Functions...)
					}
				}
			}
		}
	}
	return p.handed
}

// givenToSealed returns the values that an instruction passes to a function with no source, or puts in a field of a
// sealed package's struct.
func givenToSealed(instr ssa.Instruction) []ssa.Value {
	switch instr := instr.(type) {
	case ssa.CallInstruction:
		callee := instr.Common().StaticCallee()
		if callee != nil && callee.Blocks == nil {
			return instr.Common().Args
		}
	case *ssa.Store:
		address, isField := instr.Addr.(*ssa.FieldAddr)
		if !isField {
			return nil
		}
		pkg := fieldOf(address.X.Type(), address.Field).Pkg()
		if pkg != nil && IsSealed(pkg.Path()) {
			return []ssa.Value{instr.Val}
		}
	}
	return nil
}

func isContextCallback(t types.Type) bool {
	signature, isFunction := t.Underlying().(*types.Signature)
	return isFunction && (hasContext(signature.Params()) || hasContext(signature.Results()))
}

func hasContext(variables *types.Tuple) bool {
	return slices.ContainsFunc(slices.Collect(variables.Variables()), func(v *types.Var) bool {
		return IsNamed(v.Type(), "context", "Context")
	})
}
