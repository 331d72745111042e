package interp

import (
	"go/types"
	"slices"

	"golang.org/x/tools/go/ssa"

	"github.com/rebuf/rebuf/cmd/rebufvet/internal/program"
)

// This file has the models of a connection, with what runs around its calls: wrappers, interceptors and stats
// handlers. A call is made once directly and once through each of those that the program has. A fault in one of
// them is in doubt, unless the connection is known to have it.

// clientModels has the ways to start a call on a connection.
var clientModels map[string]behaviour

func newClientModels() map[string]behaviour {
	const conn = "(*" + program.GRPCPath + ".ClientConn)"
	return map[string]behaviour{
		conn + ".Invoke":    invokeOnConnection,
		conn + ".NewStream": newStreamOnConnection,
		program.GRPCPath + ".Invoke": func(m *machine, st *state, c *call) []*state {
			return invokeOnConnection(m, st, c.with(c.args[4], c.args[0], c.args[1], c.args[2], c.args[3], c.args[5]))
		},
		program.GRPCPath + ".NewClientStream": func(m *machine, st *state, c *call) []*state {
			return newStreamOnConnection(m, st, c.with(c.args[2], c.args[0], c.args[1], c.args[3], c.args[4]))
		},
	}
}

// looksInto reports whether a wrapper, an interceptor or a stats handler from pkg is run. The user's own always
// are. Other modules' are run to see what they do with replies, and are trusted with what is sent.
func (m *machine) looksInto(pkg *types.Package) bool { return m.flow != nil || m.Program.Owns(pkg) }

func (m *machine) looksIntoType(t types.Type) bool {
	named, isNamed := types.Unalias(program.Deref(t)).(*types.Named)
	return !isNamed || m.looksInto(named.Obj().Pkg()) && !program.IsNamed(named, program.GRPCPath, "ClientConn")
}

// callConnection calls Invoke or NewStream on an interface that the run did not make.
func (m *machine) callConnection(st *state, c *call, receiver ref, static types.Type, method *types.Func) []*state {
	targets := m.targetsOf(receiver, static)
	candidates := without(targets.Types, func(t types.Type) bool { return !hasType(t, static) })
	wrappers := without(candidates, func(t types.Type) bool {
		return !m.looksIntoType(t) || m.isActive(m.Program.MethodOf(t, nil, method.Name()))
	})
	isCertain := len(wrappers) == 1 && len(candidates) == 1 && !targets.Open && !targets.Guessed
	if !isCertain {
		wrappers = with(wrappers, nil) // gRPC's own connection
	}
	return alternatives(m, st, wrappers, func(st *state, t types.Type) []*state {
		switch {
		case t != nil:
			defer m.guess(!isCertain)()
			return m.callMethod(st, c, t, m.unknown(t, outsideRef), method)
		case method.Name() == "Invoke":
			return invokeOnConnection(m, st, c)
		}
		return newStreamOnConnection(m, st, c)
	})
}

// invokeOnConnection is a connection's Invoke.
func invokeOnConnection(m *machine, st *state, c *call) []*state {
	direct := func(m *machine, st *state, c *call) []*state {
		return m.callUnary(st, c, c.args[0], c.args[1], c.args[2], c.args[3])
	}
	ctx, method, request, reply := c.args[1], c.args[2], c.args[3], c.args[4]
	args := []*value{ctx, method, request, reply, refer(ref{kind: outsideRef, present: true})}
	m.keepOptions(st, c, c.args[5])
	m.noteCallContext(st, c, ctx)
	fullName, _ := method.text()
	if m.modeOf(fullName) == Unscoped && !m.matters(st, c) {
		return direct(m, st, c.with(args...))
	}
	return m.interceptClient(st, c, program.UnaryClientInterceptor, args, direct)
}

// newStreamOnConnection is a connection's NewStream.
func newStreamOnConnection(m *machine, st *state, c *call) []*state {
	m.keepOptions(st, c, c.args[4])
	if len(m.reach(st, c.args[1], nil).lent) > 0 {
		m.escape(st, c.site, c.args[1], share{doubt: "gRPC keeps a stream's context until the call ends"})
	}
	m.noteCallContext(st, c, c.args[1])
	// The stream is named after the generated code's call, and not after an interceptor's.
	site := c.site
	args := []*value{c.args[1], c.args[2], refer(ref{kind: outsideRef, present: true}), c.args[3]}
	return m.interceptClient(st, c, program.StreamClientInterceptor, args, func(m *machine, st *state, c *call) []*state {
		return m.openStream(st, &call{site: site}, c.args[0], c.args[3])
	})
}

// interceptClient makes a client's call directly, and through each interceptor. Args are an interceptor's, up to
// the function that it passes the call to.
func (m *machine) interceptClient(st *state, c *call, kind string, args []*value, direct behaviour) []*state {
	// An interceptor's own calls would otherwise be run through all the others, in every order.
	var interceptors []*ssa.Function
	if !m.isIntercepting {
		interceptors = without(m.Program.ClientInterceptors(kind), func(fn *ssa.Function) bool {
			return !m.looksInto(program.PackageOf(fn))
		})
	}
	return alternatives(m, st, with(interceptors, nil), func(st *state, fn *ssa.Function) []*state {
		if fn == nil {
			return direct(m, st, c.with(args...))
		}
		m.isIntercepting = true
		defer func() { m.isIntercepting = false }()
		defer m.guess(!m.hasInterceptor(c.site, fn))()
		next := m.name(identity{site: c.site, role: model}, func(n *name) {
			n.run = func(m *machine, st *state, c *call) []*state {
				// If rebuf's interceptor has run already, the caller's context decides what is lent.
				callers, passed := c.args[0], c.args[1:]
				m.keepOptions(st, c, passed[len(passed)-1])
				return direct(m, st, c.with(replace(passed, 0, join(passed[0], callers))...))
			}
		})
		var captured []*value
		for _, variable := range fn.FreeVars {
			captured = append(captured, m.unknown(variable.Type(), outsideRef))
		}
		options := m.unknown(types.NewSlice(m.Program.GRPCType("CallOption")), plainRef)
		all := slices.Concat(args, []*value{m.allocate(st, next, args[0]), options})
		return m.callFunction(st, c.with(all...), fn, captured)
	})
}

// hasInterceptor reports whether the connection on which site makes a call is known to have an interceptor.
func (in *Interpreter) hasInterceptor(site ssa.Instruction, interceptor *ssa.Function) bool {
	call, isCall := site.(ssa.CallInstruction)
	if !isCall {
		return false
	}
	conn := call.Common().Value
	if !call.Common().IsInvoke() {
		conn = call.Common().Args[0]
	}
	if _, known := in.interceptors[conn]; !known {
		in.interceptors[conn] = in.Program.InterceptorsOn(conn)
	}
	return slices.Contains(in.interceptors[conn], interceptor)
}

// keepOptions lets gRPC keep a call's options. An OnFinish callback may read a reply that is yet to come, or close a scope.
func (m *machine) keepOptions(st *state, c *call, options *value) {
	if m.reach(st, options, nil).hasAny() {
		m.escape(st, c.site, options, share{doubt: "gRPC keeps a call's options until the call ends"})
	}
}

// tellClientStats shows a message that holds borrowed memory to the clients' stats handlers.
func (m *machine) tellClientStats(st *state, eventType string, message *value) []*state {
	if len(m.clientStats) == 0 || len(m.reach(st, message, nil).lent) == 0 {
		return []*state{st}
	}
	servers := m.stats
	defer func() { m.stats = servers }()
	defer m.guess(true)()
	m.stats = without(m.clientStats, func(handler ssa.Value) bool {
		targets := m.Program.TargetsOf(handler)
		return !slices.ContainsFunc(targets.Types, m.looksIntoType) && (m.flow == nil || !targets.Open)
	})
	return m.tellStats(st, eventType, message)
}
