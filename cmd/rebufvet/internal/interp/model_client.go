package interp

import (
	"go/types"
	"slices"

	"golang.org/x/tools/go/ssa"

	"github.com/rebuf/rebuf/cmd/rebufvet/internal/program"
)

// The types in package grpc of the two kinds of client interceptor.
const (
	unaryInterceptor  = "UnaryClientInterceptor"
	streamInterceptor = "StreamClientInterceptor"
)

// ownInterceptors returns the user's functions that are used as values, and have the signature of a
// kind of client interceptor. That finds them also where another module chains them.
func (in *Interpreter) ownInterceptors(kind string) []*ssa.Function {
	if in.Program.SSA.ImportedPackage(program.GRPCPath) == nil {
		return nil
	}
	if _, known := in.interceptors[kind]; !known {
		in.interceptors[kind] = without(in.Program.Guess(in.Program.GRPCType(kind)).Functions, func(fn *ssa.Function) bool {
			return !in.Program.Owns(program.PackageOf(fn))
		})
	}
	return in.interceptors[kind]
}

// interceptClient makes a client's call directly, and through each of the user's interceptors. Which
// connection has which is not followed, so what an interceptor does is in doubt. Args are an
// interceptor's, up to the function that it passes the call to.
func (m *machine) interceptClient(st *state, c *call, kind string, args []*value, direct behaviour) []*state {
	// An interceptor's own calls would otherwise be run through all the others, in every order.
	interceptors := m.ownInterceptors(kind)
	if m.isIntercepting {
		interceptors = nil
	}
	return alternatives(m, st, with(interceptors, nil), func(st *state, fn *ssa.Function) []*state {
		if fn == nil {
			return direct(m, st, c.with(args...))
		}
		m.isIntercepting = true
		defer func() { m.isIntercepting = false }()
		defer m.guess(true)()
		next := m.name(identity{site: c.site, role: model}, func(n *name) {
			n.run = func(m *machine, st *state, c *call) []*state { return direct(m, st, c.with(c.args[1:]...)) }
		})
		var captured []*value
		for _, variable := range fn.FreeVars {
			captured = append(captured, m.unknown(variable.Type(), outsideRef))
		}
		options := m.unknown(types.NewSlice(m.Program.GRPCType("CallOption")), plainRef)
		all := slices.Concat(args, []*value{m.allocate(st, next, scalar), options})
		return m.callFunction(st, c.with(all...), fn, captured)
	})
}

// invokeOnConnection is a connection's Invoke.
func invokeOnConnection(m *machine, st *state, c *call) []*state {
	direct := func(m *machine, st *state, c *call) []*state {
		return m.callUnary(st, c, c.args[0], c.args[1], c.args[2], c.args[3])
	}
	ctx, method, request, reply := c.args[1], c.args[2], c.args[3], c.args[4]
	args := []*value{ctx, method, request, reply, refer(ref{kind: outsideRef, present: true})}
	if _, mode, _ := m.callScope(st, ctx, method); mode == Unscoped && !m.matters(st, c) {
		return direct(m, st, c.with(args...))
	}
	return m.interceptClient(st, c, unaryInterceptor, args, direct)
}

// newStreamOnConnection is a connection's NewStream.
func newStreamOnConnection(m *machine, st *state, c *call) []*state {
	// Whether the stream lends is known from the generated code's call, and not from an interceptor's.
	site := c.site
	args := []*value{c.args[1], c.args[2], refer(ref{kind: outsideRef, present: true}), c.args[3]}
	return m.interceptClient(st, c, streamInterceptor, args, func(m *machine, st *state, c *call) []*state {
		return m.openStream(st, &call{site: site}, c.args[0], c.args[3])
	})
}
