package interp

import (
	"go/types"

	"github.com/rebuf/rebuf/cmd/rebufvet/internal/program"
)

// clientModels has the two ways to start a call on a connection.
var clientModels map[string]behaviour

func newClientModels() map[string]behaviour {
	models := map[string]behaviour{}
	for _, conn := range []string{"(*" + program.GRPCPath + ".ClientConn)", "(" + program.GRPCPath + ".ClientConnInterface)"} {
		models[conn+".Invoke"] = invokeOnConnection
		models[conn+".NewStream"] = newStreamOnConnection
	}
	return models
}

const sendsAtOnce = "no client's stats handler, and no other module's client interceptor, keeps a message that is sent"

func (m *machine) sendMessage(st *state, c *call, message *value) {
	if len(m.reach(st, message, nil).lent) > 0 {
		m.result.assume(sendsAtOnce)
	}
	m.readAll(st, c.site, message)
}

// callScope returns the context that lends to a client's call, how much it lends, and any doubt about that.
func (m *machine) callScope(st *state, ctx, method *value) (carried ref, mode Mode, doubt string) {
	fullName, isConstant := method.text()
	mode = m.modeOf(fullName)
	carried, known := scopeIn(ctx)
	if mode == Unscoped || known && (carried.name == nil || st.isAbandoned(carried.name)) {
		return ref{}, Unscoped, ""
	}
	if !isConstant {
		doubt = "the name of the method that is called is not known"
	}
	if !known {
		if m.served == nil {
			return ref{}, Unscoped, ""
		}
		carried = ref{name: m.served, path: unknownCancellation}
		doubt = "the call's context may or may not carry the handler's scope"
	}
	return carried, mode, doubt
}

func (m *machine) callUnary(st *state, c *call, ctx, method, request, reply *value) []*state {
	m.sendMessage(st, c, request)
	failed := m.returns(st.clone(), private)
	carried, mode, doubt := m.callScope(st, ctx, method)
	from := lending{holder: st.lender(carried.name), scope: carried.name, whole: mode == Messages, doubt: doubt}
	// In a handler, a call with a cancellation of its own gets ordinary memory.
	if from.holder != nil && carried.name.outermost().role != ownScope &&
		carried.path != carried.name.cancel && carried.path != unknownCancellation {
		from = lending{}
	}
	m.receive(st, c.site, reply, from)
	return append(failed, m.returns(st, nilValue)...)
}

func (m *machine) openStream(st *state, c *call, ctx, method *value) []*state {
	failed := m.returns(st.clone(), nilValue, private)
	carried, mode, doubt := m.callScope(st, ctx, method)
	role := lendingStream
	isGenerated := !m.Program.Written(c.site.Parent())
	if mode == Unscoped || carried.name.role == idleScope || isGenerated && !m.lendingCalls[c.site] {
		role = plainStream
	}
	n := m.name(identity{site: c.site, role: role, scope: carried.name, index: int(mode)}, func(n *name) {
		n.whole, n.doubt, n.cancel = mode == Messages, doubt, unknownCancellation
	})
	st.age(n)
	return append(failed, m.returns(st, refer(ref{kind: streamRef, name: n}), nilValue)...)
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
		m.sendMessage(st, c, c.args[1])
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
		from = lending{holder: stream, scope: stream.scope, whole: stream.whole}
	}
	m.receive(st, c.site, message, from)
	m.publish(st)
	if stream.site != nil {
		return append(failed, m.returns(st, nilValue)...)
	}
	return append(failed, m.then(m.tellStats(st, "InPayload", message), func(st *state) []*state {
		return m.returns(st, nilValue)
	})...)
}
