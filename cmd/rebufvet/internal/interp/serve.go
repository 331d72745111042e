package interp

import (
	"go/types"
	"slices"

	"golang.org/x/tools/go/ssa"

	"github.com/rebuf/rebuf/cmd/rebufvet/internal/program"
)

// This file runs one call of a served method: it makes the call's scope, decodes the request, runs the interceptors
// and the handler, encodes the response, and ends the scope.

// A Stack is what runs around a handler.
type Stack struct {
	Interceptors []program.Interceptor // the outermost first
	Stats        []ssa.Value
	Guessed      bool // the server may not have these
}

// A serving is one call that a server serves.
type serving struct {
	Stack
	method  *program.Method
	mode    Mode
	standIn *standIn // if it is in the handler's place
	scope   *name
}

// Serve runs one call of a method, as its server would.
func (c *Config) Serve(method *program.Method, around Stack) *Result {
	return c.serve(&serving{Stack: around, method: method})
}

// ServeAgain is Serve for a method whose run with nothing around it has had the given result, which is clean.
func (c *Config) ServeAgain(method *program.Method, around Stack, alone *Result) *Result {
	// One that is inside rebuf's can turn the handler's errors into successes.
	// And a stand-in sends nothing for stats handlers to see.
	if !slices.ContainsFunc(around.Interceptors, isInside) && (!alone.SendsLoan || len(around.Stats) == 0) {
		result := c.serve(&serving{Stack: around, method: method, standIn: &standIn{alone.ReturnsLoan, alone.Lent}})
		if result.IsClean() {
			return result
		}
	}
	return c.Serve(method, around)
}

func isInside(interceptor program.Interceptor) bool { return interceptor.Inside }

func (c *Config) serve(s *serving) *Result {
	if s.standIn != nil {
		return c.serveOnce(s, quick)
	}
	return withEnoughCare(func(care care) *Result { return c.serveOnce(s, care) })
}

func (c *Config) serveOnce(s *serving, care care) *Result {
	method, around := s.method, s.Stack
	m, st := c.newMachine(method.Func)
	m.care = care
	m.fallback, m.result.Served = method.Registration.Pos(), true
	if method.Receiver == nil {
		m.reportUnclear(m.event(method.Registration, "registered", "the implementation comes from outside the program"))
		return m.result
	}
	s.mode = c.scoped[method.Name]
	role := streamScope
	switch {
	case s.mode == Unscoped:
		role = idleScope
	case method.Unary():
		role = unaryScope
	}
	s.scope = m.name(identity{role: role}, nil)
	m.served, m.stats = s.scope, around.Stats
	if around.Guessed {
		m.guesses++
	}

	serve := s.serveStream
	if method.Unary() {
		serve = s.serveUnary
	}
	return m.run(st, func(st *state) {
		for _, end := range serve(m, st) {
			s.end(m, end)
		}
	})
}

func (s *serving) receiver(m *machine, st *state) *value {
	return m.boxed(st, nil, m.unknown(s.method.Receiver, outsideRef), s.method.Receiver)
}

// newModel returns a function value that runs the analysis's own code, with held as an extra first argument.
func (m *machine) newModel(st *state, index int, held *value, run behaviour) *value {
	return m.allocate(st, m.name(identity{role: model, index: index}, func(n *name) { n.run = run }), held)
}

func (s *serving) serveUnary(m *machine, st *state) []*state {
	decode := func(m *machine, st *state, c *call) []*state {
		m.receive(st, nil, c.args[1], lending{holder: st.lender(s.scope), scope: s.scope, whole: s.mode == Messages})
		return m.then(m.tellStats(st, "InPayload", c.args[1]), func(st *state) []*state { return m.returns(st, nilValue) })
	}
	ctx := contextOf(s.scope, "")
	intercept := m.newModel(st, 1, scalar, func(m *machine, st *state, c *call) []*state {
		return s.intercept(m, st, c.with(c.args[1:]...), 0)
	})
	args := []*value{s.receiver(m, st), ctx, m.newModel(st, 0, scalar, decode), intercept}
	return m.callFunction(st, &call{args: args}, s.method.Handler, nil)
}

func (s *serving) serveStream(m *machine, st *state) []*state {
	role := plainStream
	if s.method.ClientStreams && m.mayBorrow(s.method.StreamedType(), s.mode) {
		role = lendingStream
	}
	n := m.name(identity{role: role, scope: s.scope}, func(n *name) {
		n.whole, n.acts = s.mode == Messages, m.relevant[s.method.Func]
	})
	stream := refer(ref{kind: streamRef, name: n})
	interceptor := m.Program.GRPCType("StreamServerInterceptor").Underlying().(*types.Signature)
	info := m.newStruct(st, program.Deref(interceptor.Params().At(2).Type()), map[string]*value{
		"FullMethod":     text(s.method.Name),
		"IsClientStream": truth(s.method.ClientStreams),
		"IsServerStream": truth(s.method.ServerStreams),
	})
	c := &call{signature: interceptor, args: []*value{s.receiver(m, st), stream, info, m.eval(st, s.method.Handler)}}
	return s.intercept(m, st, c, 0)
}

// end encodes the response, and recycles the call's memory if it succeeded.
func (s *serving) end(m *machine, st *state) {
	for _, r := range m.reach(st, st.result, func(r ref) bool { return r.is(closure) }).lent {
		m.result.ReturnsLoan = true
		if r.expiry != nil && !r.empty {
			m.reportLateUse(r.name, r.expiry, m.atExit(st, "used after this return, when gRPC encodes the result", ""))
		}
	}
	exit := st.exit
	for _, st := range m.tellStats(st, "OutPayload", st.result.part(0)) {
		// A handler that is still running when an interceptor returns is left to the collector.
		has := func(kind factKind) bool {
			return slices.ContainsFunc(st.may, func(f fact) bool { return f.kind == kind && st.task(f.thread) == nil })
		}
		st.exit = exit
		switch {
		case has(succeeded):
			m.endScope(st, s.scope, m.atExit(st, "expires when the call ends", ""))
		case has(maybeSucceeded):
			cause := m.atExit(st, "expires when the call ends", "the error that is returned here may be nil")
			m.endScope(st, s.scope, cause)
		}
	}
}
