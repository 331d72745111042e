package interp

import (
	"go/types"

	"github.com/rebuf/rebuf/cmd/rebufvet/internal/program"
)

// This file has the models of a client's calls and of gRPC's streams.

const sendsAtOnce = "no other module's client interceptor or stats handler keeps a message that is sent"

// sendMessage encodes a client's message, and shows it to the stats handlers.
func (m *machine) sendMessage(st *state, c *call, message *value) []*state {
	if len(m.reach(st, message, nil).lent) > 0 && m.flow == nil {
		m.result.assume(sendsAtOnce)
	}
	m.readAll(st, c.site, message)
	return m.tellClientStats(st, "OutPayload", message)
}

// A callScope is a scope that a client's call may borrow from. The zero callScope lends nothing.
type callScope struct {
	context ref // the one that carries the scope
	mode    Mode
	doubt   string // why the call may not borrow from it
}

// callScopes returns the scopes that a client's call may borrow from. There is at least one.
func (m *machine) callScopes(st *state, ctx, method *value) []callScope {
	fullName, isConstant := method.text()
	mode := m.modeOf(fullName)
	if mode == Unscoped {
		return []callScope{{}}
	}
	var scopes []callScope
	add := func(carried ref, doubt string) {
		if !isConstant {
			doubt = "the name of the method that is called is not known"
		}
		if st.lends(carried) {
			scopes = with(scopes, callScope{carried, mode, doubt})
		} else {
			scopes = with(scopes, callScope{})
		}
	}
	for _, r := range ctx.refs {
		switch {
		case r.kind == contextRef:
			add(r, "")
		case r.kind == objectRef:
			// A context of the user's own type may pass on the values of any context inside it.
			for _, inner := range m.reach(st, refer(r), nil).scopes {
				add(contextOf(inner.scope(), unknownCancellation).refs[0], "the call's context may or may not carry this scope")
			}
			if !r.is(wrapper) {
				add(contextOf(m.served, unknownCancellation).refs[0], mayBeHandlers)
			}
		case !r.isNil():
			add(contextOf(m.served, unknownCancellation).refs[0], mayBeHandlers)
		}
	}
	if len(scopes) == 0 {
		return []callScope{{}}
	}
	return scopes
}

const mayBeHandlers = "the call's context may or may not carry the handler's scope"

// callUnary makes a unary call, which either fails or fills in the reply.
func (m *machine) callUnary(st *state, c *call, ctx, method, request, reply *value) []*state {
	scopes := m.callScopes(st, ctx, method)
	return m.then(m.sendMessage(st, c, request), func(st *state) []*state {
		failed := m.returns(st.clone(), private)
		return append(failed, alternatives(m, st, scopes, func(st *state, s callScope) []*state {
			m.receive(st, c.site, reply, s.lendingToReply(st))
			return m.then(m.tellClientStats(st, "InPayload", reply), func(st *state) []*state { return m.returns(st, nilValue) })
		})...)
	})
}

func (s callScope) lendingToReply(st *state) lending {
	scope, cancellation := s.context.name, s.context.path
	holder := st.lender(scope)
	if holder == nil {
		return lending{}
	}
	// In a handler, a call with a cancellation of its own gets ordinary memory.
	if scope.outermost().role != ownScope && cancellation != scope.cancel && cancellation != unknownCancellation {
		return lending{}
	}
	return lending{holder: holder, scope: scope, whole: s.mode == Messages, doubt: s.doubt, reply: true}
}

// openStream starts a client's stream, which may fail.
func (m *machine) openStream(st *state, c *call, ctx, method *value) []*state {
	failed := m.returns(st.clone(), nilValue, private)
	return append(failed, alternatives(m, st, m.callScopes(st, ctx, method), func(st *state, s callScope) []*state {
		role := lendingStream
		if s.mode == Unscoped || m.plainCalls[c.site] {
			role = plainStream
		}
		n := m.name(identity{site: c.site, role: role, scope: s.context.name, index: int(s.mode)}, func(n *name) {
			n.whole, n.doubt, n.cancel = s.mode == Messages, s.doubt, unknownCancellation
		})
		st.age(n)
		return m.returns(st, refer(ref{kind: streamRef, name: n}), nilValue)
	})...)
}

// withNewMessage is a generated method that returns a new message of type t once fill has returned no error.
func (m *machine) withNewMessage(st *state, c *call, t types.Type, fill func(*state, *value) []*state) []*state {
	message := m.newVariable(st, c.site, program.Deref(t), m.zero(program.Deref(t)))
	ends := fill(st, m.boxed(st, c.site, message, t))
	for _, end := range ends {
		if end.result.isNil() {
			m.returns(end, message, nilValue)
		} else {
			m.returns(end, nilValue, end.result)
		}
	}
	return ends
}

// streamMethod calls a method of one of gRPC's own streams, which is c's first argument.
func streamMethod(m *machine, st *state, c *call, method string) []*state {
	stream := c.args[0].refs[0].name
	switch method {
	case "RecvMsg":
		return m.receiveNext(st, c, stream, c.args[1])
	case "Recv", "CloseAndRecv":
		return m.withNewMessage(st, c, c.signature.Results().At(0).Type(), func(st *state, message *value) []*state {
			return m.receiveNext(st, c, stream, message)
		})
	case "SendMsg", "Send", "SendAndClose":
		if stream.site == nil {
			return m.sendResponse(st, c, c.args[1])
		}
		return m.then(m.sendMessage(st, c, c.args[1]), func(st *state) []*state {
			return m.returns(st, m.unknown(resultType(c.signature), unseenRef))
		})
	case "Context":
		return m.returns(st, contextOf(stream.scope, stream.cancel))
	default:
		m.readAll(st, c.site, tuple(c.args[1:]...))
	}
	return m.returns(st, m.unknown(resultType(c.signature), unseenRef))
}

// sendResponse is a Send on the stream that is being served, which the server's stats handlers see.
func (m *machine) sendResponse(st *state, c *call, message *value) []*state {
	m.readAll(st, c.site, message)
	ends := []*state{st}
	if len(m.reach(st, message, nil).lent) > 0 {
		m.result.SendsLoan = true
		// A typed Send has a pointer, where a stats handler gets an interface.
		if t := c.signature.Params().At(0).Type(); !types.IsInterface(t) {
			message = m.boxed(st, c.site, message, t)
		}
		ends = m.tellStats(st, "OutPayload", message)
	}
	return m.then(ends, func(st *state) []*state { return m.returns(st, m.unknown(resultType(c.signature), unseenRef)) })
}

// receiveNext is a Recv. Only one that succeeds ends the message before it.
func (m *machine) receiveNext(st *state, c *call, stream *name, message *value) []*state {
	failed := m.returns(st.clone(), private)
	var from lending
	if stream.role == lendingStream && !st.isAbandoned(stream.scope) {
		doubt := m.noteReceive(st, c.site)
		if stream.isOld() {
			doubt = "this may be another of the streams that are opened in one place"
		}
		m.dropHolder(st, stream, m.event(c.site, "expires at the next Recv", doubt))
		from = lending{holder: stream, scope: stream.scope, whole: stream.whole, reply: stream.site != nil}
	}
	m.receive(st, c.site, message, from)
	m.publish(st)
	tell := m.tellStats
	if stream.site != nil {
		tell = m.tellClientStats
	}
	return append(failed, m.then(tell(st, "InPayload", message), func(st *state) []*state {
		return m.returns(st, nilValue)
	})...)
}
