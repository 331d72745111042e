package interp

import (
	"go/types"
	"slices"
)

// This file calls the methods of interfaces. If the run made the interface, its type is known. Otherwise the
// program is asked which types it may hold, and the call is run once for each.

// invoke calls a method of the interface that is c's first argument, whose type is static.
func (m *machine) invoke(st *state, c *call, static types.Type, method *types.Func) []*state {
	receivers := without(c.args[0].refs, ref.isNil)
	if isContext(static) && slices.ContainsFunc(receivers, func(r ref) bool { return r.kind == contextRef }) {
		return contextMethod(m, st, c, method.Name())
	}
	if len(receivers) == 0 {
		return m.skip(st, c, method.FullName()+", on an interface that seems to be nil,")
	}
	// Receivers of one type share a call.
	var groups [][]ref
	for _, r := range receivers {
		i := slices.IndexFunc(groups, func(group []ref) bool { return r.dynamic != nil && group[0].dynamic == r.dynamic })
		if i < 0 {
			groups = append(groups, []ref{r})
		} else {
			groups[i] = append(groups[i], r)
		}
	}
	return alternatives(m, st, groups, func(st *state, group []ref) []*state {
		r, c := group[0], c.with(replace(c.args, 0, refer(group...))...)
		switch {
		case r.dynamic != nil:
			var receiver *value
			for _, r := range group {
				receiver = join(receiver, m.unboxed(st, c.site, r, r.dynamic))
			}
			return m.callMethod(st, c, r.dynamic, receiver, method)
		case r.kind == streamRef:
			return streamMethod(m, st, c, method.Name())
		case r.kind == contextRef:
			return contextMethod(m, st, c, method.Name())
		case m.Program.IsConnectionMethod(method):
			return m.callConnection(st, c, r, static, method)
		case r.isForeign():
			return m.dispatch(st, c, r, static, method)
		}
		return m.callUnseenMethod(st, c, method)
	})
}

func (m *machine) isOwn(r ref) bool { return r.dynamic != nil && m.Program.OwnsType(r.dynamic) }

func (m *machine) callMethod(st *state, c *call, t types.Type, receiver *value, method *types.Func) []*state {
	fn := m.Program.MethodOf(t, method.Pkg(), method.Name())
	if fn == nil {
		return m.skip(st, c, method.FullName())
	}
	return m.callFunction(st, c.with(replace(c.args, 0, receiver)...), fn, nil)
}

// callUnseenMethod calls a method of a type that is not known, or not in the program.
func (m *machine) callUnseenMethod(st *state, c *call, method *types.Func) []*state {
	if found := m.interfaceContract(method); found != nil {
		m.noteSkippedContext(st, c, m.isOnRoute(c))
		return m.applyContract(st, c, found)
	}
	callee := "an unknown implementation of " + method.FullName()
	if m.Program.Owns(method.Pkg()) {
		return m.skip(st, c, callee)
	}
	return m.skipLibrary(st, c, callee)
}

// dispatch calls a method of an interface that the run did not make, on each type that it may hold.
func (m *machine) dispatch(st *state, c *call, receiver ref, static types.Type, method *types.Func) []*state {
	given := m.reach(st, tuple(c.args...), nil)
	mayBuild := m.Program.OwnsType(static) && (len(given.objects) > 0 || mayLeadToLoan(resultType(c.signature)))
	if !given.matters() && !mayBuild && !m.relevantNames[method.Name()] {
		return m.callUnseenMethod(st, c, method)
	}
	targets := m.targetsOf(receiver, static)
	if targets.Guessed {
		targets = m.Program.Guess(static) // which may be narrower than the origin's type
	}
	candidates := without(targets.Types, func(t types.Type) bool { return !hasType(t, static) })
	uses := func(t types.Type) bool { return m.relevant[m.Program.MethodOf(t, method.Pkg(), method.Name())] }
	if !given.matters() && !slices.ContainsFunc(candidates, uses) && (!mayBuild || len(candidates) > 2) {
		return m.callUnseenMethod(st, c, method)
	}
	// A nil candidate stands for those that are trusted or unknown.
	hasUnseen := targets.Open || len(candidates) == 0
	if m.interfaceContract(method) != nil {
		candidates, hasUnseen = m.distrusted(candidates, method.Name(), hasUnseen)
	}
	if len(candidates) > maxTargets {
		return m.skip(st, c, method.FullName()+", which has too many implementations,")
	}
	if hasUnseen {
		candidates = with(candidates, nil)
	}
	if len(candidates) > 1 {
		m.dispatches++
		defer func() { m.dispatches-- }()
	}
	own := without(candidates, func(t types.Type) bool { return t == nil || !m.Program.OwnsType(t) })
	defer m.guess(targets.Guessed && len(candidates) > 1 || targets.Pooled && len(own) > 1)()
	return alternatives(m, st, candidates, func(st *state, t types.Type) []*state {
		if t == nil {
			return m.callUnseenMethod(st, c.with(replace(c.args, 0, m.unknown(static, plainRef))...), method)
		}
		return m.callMethod(st, c, t, m.unknown(t, receiver.kind), method)
	})
}

// distrusted returns the candidates that no contract covers, and those that the others may pass the call on to.
func (m *machine) distrusted(candidates []types.Type, method string, hasOthers bool) ([]types.Type, bool) {
	var own []types.Type
	for _, t := range candidates {
		if m.Program.Distrusts(t) {
			own = with(own, t)
		} else {
			own, hasOthers = union(own, m.wrappedBy(t, method)), true
		}
	}
	return own, hasOthers
}

type wrappedKey struct {
	typ    types.Type
	method string
}

func (in *Interpreter) wrappedBy(t types.Type, method string) []types.Type {
	key := wrappedKey{in.canon(t), method}
	if _, known := in.wrapped[key]; !known {
		in.wrapped[key] = in.Program.WrappedBy(t, method)
	}
	return in.wrapped[key]
}

// methodNamed returns an exported method of t, or nil.
func methodNamed(t types.Type, name string) *types.Func {
	object, _, _ := types.LookupFieldOrMethod(t, false, nil, name)
	method, _ := object.(*types.Func)
	return method
}
