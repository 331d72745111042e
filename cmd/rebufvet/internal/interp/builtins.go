package interp

import (
	"go/types"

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
		return m.appendTo(st, c, result, isLiteralList(common.Args[1]))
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
