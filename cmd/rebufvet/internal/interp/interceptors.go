package interp

import (
	"go/types"
	"slices"

	"github.com/rebuf/rebuf/cmd/rebufvet/internal/program"
)

// intercept runs the interceptors from number i on, and then the handler. The arguments are an
// interceptor's, of either kind: two for the handler, the call's description, and the handler.
func (s *serving) intercept(m *machine, st *state, c *call, i int) []*state {
	var ends []*state
	if i == len(s.Interceptors) {
		handler := c.with(c.args[3], c.args[0], c.args[1])
		handler.signature = c.signature.Params().At(3).Type().Underlying().(*types.Signature)
		if s.standIn != nil {
			ends = s.serveStandIn(m, st, c)
		} else {
			ends = callFirst(m, st, handler)
		}
	} else {
		// Its name has no stack. Otherwise a function that is in the chain three times would be taken for a recursion.
		stack := m.stack
		m.stack = nil
		next := m.newModel(st, 2+i, tuple(c.args[2:]...), func(m *machine, st *state, inner *call) []*state {
			held := inner.args[0].parts
			outer := &call{site: inner.site, signature: c.signature, args: slices.Concat(inner.args[1:], held)}
			return s.intercept(m, st, outer, i+1)
		})
		m.stack = stack
		ends = callFirst(m, st, c.with(m.asRegistered(st, s.Interceptors[i].Value), c.args[0], c.args[1], c.args[2], next))
	}
	inside := slices.IndexFunc(s.Interceptors, isInside)
	if i == inside || inside < 0 && i == len(s.Interceptors) {
		return s.returnToRebuf(m, ends)
	}
	return ends
}

// returnToRebuf notes in which states rebuf's interceptor sees no error.
func (s *serving) returnToRebuf(m *machine, ends []*state) []*state {
	for _, end := range ends {
		err, response := end.result, private
		if s.method.Unary() {
			response, err = end.result.part(0), end.result.part(1)
		}
		isCanceled := slices.Contains(end.must, fact{kind: canceled, name: s.scope})
		if isCanceled || !err.mayBeNil() {
			continue
		}
		f := fact{kind: succeeded, thread: m.thread.id()}
		if !err.isNil() && !slices.ContainsFunc(response.refs, func(r ref) bool { return r.kind != nilRef }) {
			f.kind = maybeSucceeded
		}
		end.may = with(end.may, f)
	}
	return ends
}

// tellStats shows a message to the server's stats handlers, in an event of the named type.
func (m *machine) tellStats(st *state, eventType string, message *value) []*state {
	if len(m.stats) == 0 {
		return []*state{st}
	}
	t := m.Program.SSA.ImportedPackage(program.GRPCPath + "/stats").Type(eventType).Type()
	return pin(st, tuple(message), func(st *state) []*state {
		ends := []*state{st}
		for _, handler := range m.stats {
			method := methodNamed(handler.Type(), "HandleRPC")
			ends = m.then(ends, func(st *state) []*state {
				payload := m.newStruct(st, t, map[string]*value{"Payload": st.pinned(0)})
				info := m.boxed(st, nil, payload, types.NewPointer(t))
				args := []*value{m.asRegistered(st, handler), contextOf(nil, unknownCancellation), info}
				return m.invoke(st, &call{signature: method.Signature(), args: args}, handler.Type(), method)
			})
		}
		return ends
	})
}

// newStruct returns a pointer to a new struct of type t, with some fields set and the rest unknown.
func (m *machine) newStruct(st *state, t types.Type, set map[string]*value) *value {
	content := m.unknown(t, plainRef)
	fields := t.Underlying().(*types.Struct)
	for i := range fields.NumFields() {
		if v := set[fields.Field(i).Name()]; v != nil {
			content = content.withPart([]rune(fieldStep(i)), v)
		}
	}
	return m.allocate(st, m.name(identity{of: m.canon(t)}, func(n *name) { n.typ = t }), content)
}
