package program

import (
	"go/token"
	"go/types"
	"slices"

	"golang.org/x/tools/go/ssa"
)

// A chain makes one interceptor of a list of them, with a loop or a recursion. The interpreter does not count, so it
// would have to try the links in every order and any number of times. A chain that only passes the call from link
// to link is therefore recognised here, and the server is given its links instead.

const middlewareV1 = "github.com/grpc-ecosystem/go-grpc-middleware"

// orderedChains are known to run their links in the order of the list.
var orderedChains = []string{middlewareV1 + ".ChainUnaryServer", middlewareV1 + ".ChainStreamServer"}

// isChain reports whether v is a call that makes a chain.
func isChain(v ssa.Value) bool {
	call, ok := v.(*ssa.Call)
	return ok && makesChain(call.Call.StaticCallee())
}

// isInChain reports whether fn is a closure that a chain is made of.
func isInChain(fn *ssa.Function) bool {
	return fn.Parent() != nil && (makesChain(fn.Parent()) || isInChain(fn.Parent()))
}

func makesChain(fn *ssa.Function) bool {
	if fn == nil || len(fn.Params) != 1 || len(fn.FreeVars) > 0 || fn.Signature.Results().Len() != 1 {
		return false
	}
	result := fn.Signature.Results().At(0).Type()
	isInterceptor := IsNamed(result, GRPCPath, "UnaryServerInterceptor") || IsNamed(result, GRPCPath, "StreamServerInterceptor")
	return isInterceptor && types.Identical(fn.Params[0].Type(), types.NewSlice(result)) &&
		onlyPassesOn(fn, map[*ssa.Function]bool{})
}

// onlyPassesOn reports whether fn, and every function that it names, does nothing with a call but hand it to other
// functions. The context, the messages, the stream and the error are all interfaces, so it is enough that it
// stores no interface, makes none, looks into none, and reaches no memory but its variables and its list.
func onlyPassesOn(fn *ssa.Function, seen map[*ssa.Function]bool) bool {
	if seen[fn] {
		return true
	}
	seen[fn] = true
	for _, block := range fn.Blocks {
		for _, instr := range block.Instrs {
			if !isPlumbing(instr) {
				return false
			}
			for _, operand := range instr.Operands(nil) {
				named, isFunction := (*operand).(*ssa.Function)
				if is[*ssa.Global](*operand) || isFunction && !onlyPassesOn(named, seen) {
					return false
				}
			}
		}
	}
	return fn.Blocks != nil
}

func isPlumbing(instr ssa.Instruction) bool {
	switch instr := instr.(type) {
	case *ssa.Alloc, *ssa.ChangeType, *ssa.Extract, *ssa.If, *ssa.IndexAddr, *ssa.Jump, *ssa.MakeClosure, *ssa.Panic, *ssa.Slice:
		return true
	case *ssa.Phi:
		return !types.IsInterface(instr.Type())
	case *ssa.Return:
		// To return nil in place of a link's error would turn a failure into a success.
		return !slices.ContainsFunc(instr.Results, func(v ssa.Value) bool { return is[*ssa.Const](v) && types.IsInterface(v.Type()) })
	case *ssa.BinOp:
		return !types.IsInterface(instr.X.Type())
	case *ssa.UnOp:
		return instr.Op != token.ARROW && !types.IsInterface(instr.Type())
	case *ssa.Store:
		return !types.IsInterface(instr.Val.Type())
	case *ssa.MakeInterface:
		return is[*ssa.Const](instr.X) // the message of a panic, as in a range over a function
	case *ssa.Call:
		return !instr.Call.IsInvoke()
	}
	return false
}

// Constructed returns the value that v, a call, always returns, if that is a function or the result of another such
// call. Otherwise it returns nil.
func Constructed(v ssa.Value) ssa.Value {
	result := onlyResult(v)
	next := result
	for range maxConstructors {
		next = unconverted(next)
		if isFunction(next) {
			return result
		}
		if next == nil || isChain(next) {
			break
		}
		next = onlyResult(next)
	}
	return nil
}

// unconverted returns what v was before it was given another type, or put in an interface.
func unconverted(v ssa.Value) ssa.Value {
	switch v := v.(type) {
	case *ssa.ChangeType:
		return unconverted(v.X)
	case *ssa.MakeInterface:
		return unconverted(v.X)
	}
	return v
}

// maxConstructors is how many calls, each of which returns the next one's result, are followed.
const maxConstructors = 8

// onlyResult returns what v returns, if it is a call of a function with one return statement and one result.
func onlyResult(v ssa.Value) ssa.Value {
	call, ok := v.(*ssa.Call)
	if !ok || !is[*ssa.Function](call.Call.Value) {
		return nil
	}
	var results []ssa.Value
	for _, block := range call.Call.StaticCallee().Blocks {
		if exit, ok := block.Instrs[len(block.Instrs)-1].(*ssa.Return); ok {
			results = append(results, exit.Results...)
		}
	}
	if len(results) != 1 {
		return nil
	}
	return results[0]
}

// SoleValue returns what a captured variable holds, if it is set once, before anything else is done with it. Otherwise it returns nil.
func SoleValue(variable ssa.Value) ssa.Value {
	if !is[*ssa.Alloc](variable) {
		return nil
	}
	uses := *variable.Referrers()
	first, ok := uses[0].(*ssa.Store)
	if !ok || first.Addr != variable || first.Block() != variable.(*ssa.Alloc).Block() || !onlyLoad(uses[1:], variable) {
		return nil
	}
	return first.Val
}

// onlyLoad reports whether some uses of a variable, and the closures among them, do nothing but read it.
func onlyLoad(uses []ssa.Instruction, variable ssa.Value) bool {
	return !slices.ContainsFunc(uses, func(use ssa.Instruction) bool {
		closure, ok := use.(*ssa.MakeClosure)
		if !ok {
			_, isLoad := use.(*ssa.UnOp)
			return !isLoad
		}
		captured := closure.Fn.(*ssa.Function).FreeVars[slices.Index(closure.Bindings, variable)]
		return !onlyLoad(*captured.Referrers(), captured)
	})
}
