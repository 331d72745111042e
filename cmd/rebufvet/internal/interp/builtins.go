package interp

import (
	"go/types"
	"slices"

	"golang.org/x/tools/go/ssa"
)

// builtin runs a call of one of Go's built-in functions, which has one end.
func (m *machine) builtin(st *state, c *call, common *ssa.CallCommon) *value {
	args, result := c.args, resultType(c.signature)
	switch common.Value.Name() {
	case "len":
		isEmpty := func(r ref) bool { return r.isNil() || r.empty }
		if len(args[0].refs) > 0 && !isScalar(common.Args[0].Type()) && len(without(args[0].refs, isEmpty)) == 0 {
			return m.zero(result)
		}
		if _, isChannel := common.Args[0].Type().Underlying().(*types.Chan); isChannel {
			m.wait(st, args[0]) // as when polling
		}
	case "append":
		return m.appendTo(st, c, result)
	case "copy":
		m.copyElements(st, c.site, args[0], args[1], elementType(common.Args[0].Type()))
	case "clear":
		m.withdraw(st, args[0])
		m.clear(st, c.site, args[0], common.Args[0].Type())
	case "delete":
		m.read(st, c.site, args[1])
		m.withdraw(st, args[0])
	case "recover":
		return m.recoverPanic(st)
	case "close":
		m.signalOn(st, args[0], closed)
	case "print", "println":
		m.read(st, c.site, tuple(args...).flat())
	case "min", "max":
		all := tuple(args...).flat()
		m.read(st, c.site, all)
		return all
	case "ssa:wrapnilchk", "Add", "String", "StringData":
		return refer(args[0].refs...)
	case "SliceData":
		return inside(args[0].mapRefs(notEmpty), elementStep)
	case "Slice":
		return args[0].mapRefs(func(r ref) ref {
			if n := len(r.path); n > 0 && r.path[n-1:] == elementStep {
				r.path = r.path[:n-1]
			}
			return r
		})
	}
	return m.unknown(result, unseenRef)
}

func (m *machine) copyElements(st *state, site ssa.Instruction, to, from *value, element types.Type) {
	if !holdsRefs(element) {
		m.read(st, site, from)
		m.write(st, site, refer(without(to.refs, func(r ref) bool { return r.empty })...))
		return
	}
	m.store(st, site, elements(to), m.load(st, site, elements(from), element))
}

// clear empties a slice or a map. One that is the call's own alone holds nothing afterwards.
func (m *machine) clear(st *state, site ssa.Instruction, container *value, t types.Type) {
	m.write(st, site, container)
	r, single := container.only()
	_, isMap := t.Underlying().(*types.Map)
	o := st.heap[r.name]
	if isMap && single && r.is(variable) && !r.name.isOld() && len(o.shares) == 0 && !m.isConcurrent(st, r.name) {
		o.content = m.zero(r.name.typ)
		st.heap[r.name] = o
	}
}

func (m *machine) appendTo(st *state, c *call, t types.Type) *value {
	list, added, element := c.args[0], c.args[1], elementType(t)
	isResliced := func(r ref) bool { return r.empty }
	aliases := refer(without(list.refs, ref.isNil)...).mapRefs(notEmpty)
	if !holdsRefs(element) {
		m.read(st, c.site, join(list, added))
		m.write(st, c.site, refer(without(list.refs, func(r ref) bool { return !isResliced(r) })...))
		return join(aliases, m.unknown(t, plainRef))
	}
	isShared := setsElement(c.site)
	if isShared {
		m.noteRefill(st, list)
	}
	// The result is a new array with what the list shows. The list's own may have had room, too.
	extra := m.load(st, c.site, elements(added), element)
	content := join(m.load(st, c.site, elements(list), element), extra)
	inPlace := without(aliases.refs, func(r ref) bool { return r.kind == lentRef || r.kind == plainRef })
	if slices.ContainsFunc(list.refs, func(r ref) bool { return r.kind == lentRef && isResliced(r) }) {
		inPlace = aliases.refs
	}
	m.store(st, c.site, elements(refer(inPlace...)), extra)
	n := m.name(identity{site: c.site}, func(n *name) { n.typ = contentType(t) })
	grown := m.allocate(st, n, tuple(m.listHandles(st, content)))
	// It may also be the list's own array, which matters if that can expire.
	// It also matters if an element is set through one of the two, and so shows in the other.
	kept := without(aliases.refs, func(r ref) bool {
		return r.kind == objectRef && !r.isBuilt() && !isShared || r.kind == plainRef
	})
	if list.mayBeNil() && len(without(added.refs, func(r ref) bool { return r.kind == objectRef && !r.empty })) > 0 {
		kept = with(kept, ref{kind: nilRef})
	}
	return join(grown, refer(kept...))
}

// noteRefill puts the loans in a list's array in doubt if the list has been emptied. They would
// seem to be in the result of an append that has the same array, though it has replaced or dropped them.
func (m *machine) noteRefill(st *state, list *value) {
	emptied := without(list.refs, func(r ref) bool { return r.kind != objectRef || !r.empty })
	m.noteReplaced(st, refer(emptied...).mapRefs(notEmpty))
}

// setsElement reports whether the function with an append, or one that it calls, may store to an element of the list or of the result.
func setsElement(site ssa.Instruction) bool {
	call, ok := site.(*ssa.Call)
	return ok && isStoredThrough(call, map[ssa.Value]bool{})
}

// isStoredThrough reports whether there may be a store to an element of a list, or to a field of one.
// It also looks at the lists that v is made from and those that are made from v, which may have the same array.
func isStoredThrough(v ssa.Value, seen map[ssa.Value]bool) bool {
	if seen[v] || v.Referrers() == nil {
		return false
	}
	seen[v] = true
	follow := func(other ssa.Value) bool { return isStoredThrough(other, seen) }
	return slices.ContainsFunc(sourceLists(v), follow) || slices.ContainsFunc(*v.Referrers(), func(use ssa.Instruction) bool {
		derived, isValue := use.(ssa.Value)
		if isValue && slices.Contains(sourceLists(derived), v) {
			return follow(derived)
		}
		switch use := use.(type) {
		case *ssa.IndexAddr, *ssa.FieldAddr:
			return follow(derived)
		case ssa.CallInstruction:
			return mayStoreThrough(use.Common(), v, follow)
		case *ssa.Store:
			return use.Addr == v
		}
		return false
	})
}

// sourceLists returns the lists whose array v may have, if it is made from others.
func sourceLists(v ssa.Value) []ssa.Value {
	switch v := v.(type) {
	case *ssa.Phi:
		return v.Edges
	case *ssa.ChangeType:
		return []ssa.Value{v.X}
	case *ssa.Slice:
		// A literal is a slice of an array, whose elements are set before there is any list.
		if _, isList := v.X.Type().Underlying().(*types.Slice); isList {
			return []ssa.Value{v.X}
		}
	case *ssa.Call:
		if builtin, ok := v.Call.Value.(*ssa.Builtin); ok && builtin.Name() == "append" {
			return v.Call.Args[:1]
		}
	}
	return nil
}

// mayStoreThrough reports whether a call may store through its argument v. Follow says that of a parameter.
func mayStoreThrough(call *ssa.CallCommon, v ssa.Value, follow func(ssa.Value) bool) bool {
	if builtin, ok := call.Value.(*ssa.Builtin); ok {
		return builtin.Name() == "copy" && call.Args[0] == v
	}
	callee, i := call.StaticCallee(), slices.Index(call.Args, v)
	return callee != nil && i >= 0 && i < len(callee.Params) && follow(callee.Params[i])
}
