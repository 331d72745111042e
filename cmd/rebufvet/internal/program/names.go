package program

import (
	"go/constant"
	"go/types"
	"strings"

	"golang.org/x/tools/go/ssa"
)

// PackageOf returns the package that declares fn, or the function that fn wraps or instantiates.
func PackageOf(fn *ssa.Function) *types.Package {
	for fn.Parent() != nil {
		fn = fn.Parent()
	}
	if fn.Pkg != nil {
		return fn.Pkg.Pkg
	}
	if fn.Object() != nil {
		return fn.Object().Pkg()
	}
	return nil
}

// FullName returns a name such as "io.Copy" or "(*os.File).Write". An instance has its generic
// function's name. The compiler's wrappers have names of their own, since their parameters differ.
func FullName(fn *ssa.Function) string {
	if fn.Origin() != nil {
		fn = fn.Origin()
	}
	return fn.String()
}

// Deref returns what t points to, or t itself if it is no pointer.
func Deref(t types.Type) types.Type {
	if pointer, ok := t.Underlying().(*types.Pointer); ok {
		return pointer.Elem()
	}
	return t
}

// IsNamed reports whether t is the given package's type of that name.
func IsNamed(t types.Type, path, name string) bool {
	named, ok := types.Unalias(t).(*types.Named)
	return ok && named.Obj().Name() == name && named.Obj().Pkg() != nil && named.Obj().Pkg().Path() == path
}

// MethodOf returns t's method of the given name, or nil. Only an unexported one needs its package.
func (p *Program) MethodOf(t types.Type, pkg *types.Package, name string) *ssa.Function {
	return methodOf(p.SSA, t, pkg, name)
}

func methodOf(code *ssa.Program, t types.Type, pkg *types.Package, name string) *ssa.Function {
	selection := code.MethodSets.MethodSet(t).Lookup(pkg, name)
	if selection == nil {
		return nil
	}
	return code.MethodValue(selection)
}

// CalleeName returns the full name of the function or interface method that a call names, or "".
func CalleeName(call *ssa.CallCommon) string {
	if call.IsInvoke() {
		return call.Method.FullName()
	}
	if callee := call.StaticCallee(); callee != nil {
		return FullName(callee)
	}
	return ""
}

// arguments returns a call's arguments, with the receiver first.
func arguments(call *ssa.CallCommon) []ssa.Value {
	if call.IsInvoke() {
		return append([]ssa.Value{call.Value}, call.Args...)
	}
	return call.Args
}

func constantString(v ssa.Value) (string, bool) {
	c, ok := v.(*ssa.Const)
	if !ok || c.Value == nil || c.Value.Kind() != constant.String {
		return "", false
	}
	return constant.StringVal(c.Value), true
}

// fieldOf returns field i of a struct, or of one that t points to. All instances of a generic type share their fields.
func fieldOf(t types.Type, i int) *types.Var {
	fields, ok := Deref(t).Underlying().(*types.Struct)
	if !ok {
		return nil // a type parameter
	}
	return fields.Field(i).Origin()
}

func elementOf(slice types.Type) types.Type { return slice.Underlying().(*types.Slice).Elem() }

// IsMessage reports whether t points to a protobuf message.
func IsMessage(t types.Type) bool {
	named, ok := types.Unalias(Deref(t)).(*types.Named)
	if !ok || Deref(t) == t {
		return false
	}
	for method := range named.Methods() {
		if method.Name() == "ProtoMessage" {
			return true
		}
	}
	return false
}

// IsGetter reports whether fn has the form of a message's generated getter.
func IsGetter(fn *ssa.Function) bool {
	s := fn.Signature
	return strings.HasPrefix(fn.Name(), "Get") && s.Recv() != nil && IsMessage(s.Recv().Type()) &&
		s.Params().Len() == 0 && s.Results().Len() == 1
}

// GRPCType returns the type of that name in package grpc, which a program with Methods has.
func (p *Program) GRPCType(name string) types.Type {
	return p.SSA.ImportedPackage(GRPCPath).Type(name).Type()
}

func channelElement(channel ssa.Value) types.Type {
	return channel.Type().Underlying().(*types.Chan).Elem()
}

// ReceivedType returns the type of the messages that a generated stream receives, or nil.
func ReceivedType(stream types.Type) types.Type {
	for _, name := range []string{"Recv", "CloseAndRecv"} {
		object, _, _ := types.LookupFieldOrMethod(stream, false, nil, name)
		if method, ok := object.(*types.Func); ok && method.Signature().Results().Len() == 2 {
			return method.Signature().Results().At(0).Type()
		}
	}
	return nil
}
