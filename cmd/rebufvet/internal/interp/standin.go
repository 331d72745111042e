package interp

import "slices"

// A standIn takes a handler's place, so that interceptors can be checked without running it
// again. That holds only if they give it the call as it came, and wait for it.
type standIn struct {
	// returnsLoan means that the real handler's response may hold borrowed memory.
	returnsLoan bool
	// lent means that something is lent to the real handler.
	lent bool
}

// serveStandIn is the handler. Its arguments are a unary one's, or a stream one's.
func (s *serving) serveStandIn(m *machine, st *state, c *call) []*state {
	if s.standIn.lent && !s.isAsItCame(m, st, c) {
		m.result.NeedsHandler = true
	}
	if !s.method.Unary() {
		return m.then(s.receiveAll(m, st, c), func(st *state) []*state {
			return m.returns(st, m.unknown(errorType, unseenRef))
		})
	}
	failed := m.returns(st.clone(), nilValue, private)
	response := private
	if s.standIn.returnsLoan {
		lent := m.lend(st, m.name(identity{site: c.site, role: allocLoan}, nil), s.scope, s.scope)
		lent.bytes = true
		response = m.allocate(st, m.name(identity{site: c.site, role: wrapper}, nil), join(refer(lent), c.args[1]))
	}
	return append(failed, m.returns(st, response, nilValue)...)
}

// receiveAll receives a stream's messages, for the stats handlers to see.
func (s *serving) receiveAll(m *machine, st *state, c *call) []*state {
	stream, single := c.args[1].only()
	if len(s.Stats) == 0 || !single || stream.kind != streamRef {
		return []*state{st}
	}
	request := s.method.StreamedType()
	if request == nil {
		m.result.NeedsHandler = m.result.NeedsHandler || s.method.ClientStreams
		return []*state{st}
	}
	return m.repeat(st, func(st *state) []*state {
		return m.withNewMessage(st, c, request, func(st *state, message *value) []*state {
			return m.receiveNext(st, c, stream.name, message)
		})
	})
}

func (s *serving) isAsItCame(m *machine, st *state, c *call) bool {
	if m.thread != nil || len(st.tasks)+len(st.exposures) > 0 {
		return false
	}
	given, single := c.args[1].only()
	if !s.method.Unary() {
		return single && given.kind == streamRef
	}
	ctx, known := scopeIn(c.args[0])
	request := st.heap[given.name]
	isStale := func(r ref) bool { return r.expiry != nil }
	isFresh := !slices.ContainsFunc(m.reach(st, c.args[1], nil).lent, isStale)
	isSameRequest := single && request.received && len(request.shares) == 0 && isFresh
	// Only a handler that makes scoped calls depends on whose cancellation its context has.
	isSameContext := known && ctx.name == s.scope && (ctx.path == "" || !m.relevant[s.method.Func])
	return isSameRequest && isSameContext && !m.reach(st, c.args[0], nil).matters()
}
