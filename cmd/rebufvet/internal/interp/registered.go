package interp

import (
	"go/types"
	"slices"

	"golang.org/x/tools/go/ssa"

	"github.com/rebuf/rebuf/cmd/rebufvet/internal/program"
)

// An interceptor is made before any call is served, often by a constructor that other interceptors share, as in
// logging.UnaryServerInterceptor(logger). This file rebuilds the closures that such a call made, so that each has
// the logger that it was given and not every logger in the program. Only what cannot have changed since is rebuilt.

// asRegistered returns what a value of the program's is, such as an interceptor that a server was given.
func (m *machine) asRegistered(st *state, v ssa.Value) *value {
	r := &rebuilder{machine: m, st: st}
	return r.rebuild(v, nil)
}

// A rebuilder rebuilds one value.
type rebuilder struct {
	*machine
	st   *state
	made int // how many objects it has made
}

// maxRebuilt bounds the objects of one value, since a constructor may call itself.
const maxRebuilt = 64

// A construction is a call of a constructor, and the one whose body that call is in.
type construction struct {
	call  *ssa.Call
	outer *construction
}

// rebuild returns the value of v, which is in the body of the function that in calls.
func (r *rebuilder) rebuild(v ssa.Value, in *construction) *value {
	switch v := v.(type) {
	case *ssa.Function, *ssa.Const:
		return r.eval(r.st, v)
	case *ssa.ChangeType:
		return r.rebuild(v.X, in)
	case *ssa.MakeInterface:
		if isFunctionType(v.X.Type()) {
			return r.boxed(r.st, v, r.rebuild(v.X, in), v.X.Type())
		}
	case *ssa.Parameter:
		if in != nil {
			return r.rebuild(in.call.Call.Args[slices.Index(v.Parent().Params, v)], in.outer)
		}
	case *ssa.Call:
		if result := program.Constructed(v); result != nil && r.made < maxRebuilt {
			return r.rebuild(result, &construction{v, in})
		}
	case *ssa.MakeClosure:
		return r.rebuildClosure(v, in)
	}
	return r.outside(v)
}

// outside returns v as memory outside the call, whose functions and types the program is asked for when they matter.
func (r *rebuilder) outside(v ssa.Value) *value {
	if _, isAggregate := partsOf(v.Type()); isAggregate {
		return r.unknown(v.Type(), outsideRef)
	}
	return spread(v.Type(), ref{kind: outsideRef, origin: v})
}

func (r *rebuilder) rebuildClosure(made *ssa.MakeClosure, in *construction) *value {
	fn := made.Fn.(*ssa.Function)
	var captured []*value
	for _, variable := range made.Bindings {
		held := program.SoleValue(variable)
		if held == nil || !isFunctionType(held.Type()) && !types.IsInterface(held.Type()) {
			captured = append(captured, r.unknown(variable.Type(), outsideRef))
			continue
		}
		content := r.rebuild(held, in)
		captured = append(captured, r.object(identity{site: made}, func(n *name) { n.typ = held.Type() }, content))
	}
	return r.object(identity{site: made, role: closure}, func(n *name) { n.fn = fn }, tuple(captured...))
}

func (r *rebuilder) object(id identity, describe func(*name), content *value) *value {
	r.made++
	id.index = r.made
	return r.allocate(r.st, r.name(id, describe), content)
}

func isFunctionType(t types.Type) bool {
	_, ok := t.Underlying().(*types.Signature)
	return ok
}
