package interp

import (
	"go/token"
	"go/types"
	"slices"

	"golang.org/x/tools/go/ssa"

	"github.com/rebuf/rebuf/cmd/rebufvet/internal/program"
)

// An append may or may not make a new array. The run always gives the result a new one, which holds only what the list
// showed and what was added. Otherwise a scratch list that is emptied and refilled would seem to hold all that it ever
// did. The new array and the list's own are then twins, which may really be the same memory: from then on, whatever is
// stored in one is stored in the other too.

// twinsOf returns the same address in each twin of its array.
func (st *state) twinsOf(address ref) []ref {
	var others []ref
	for _, twin := range st.heap[address.name].twins {
		others = append(others, ref{kind: objectRef, name: twin, path: address.path})
	}
	return others
}

// addTwin notes that the array a may be the same memory as b.
func (st *state) addTwin(a, b *name) {
	if o, exists := st.heap[a]; exists && a != b {
		o.twins = with(o.twins, b)
		st.heap[a] = o
	}
}

// canBeTwin reports whether r is to an array that is a whole object, in ordinary memory.
func (r ref) canBeTwin() bool {
	return r.kind == objectRef && r.path == "" && !r.isBuilt() && !r.is(wrapper)
}

// isUnnamedList reports whether r is to a list of the call's own whose array is no object, such as a part of a message.
func (r ref) isUnnamedList() bool { return r.kind == lentRef || r.kind == plainRef }

// spareRoom returns the name of the one array that stands for the room past the ends of all unnamed lists of type t.
func (m *machine) spareRoom(t types.Type) *name {
	stack := m.stack
	defer func() { m.stack = stack }()
	m.stack = nil
	return m.name(identity{role: spareRoom, of: m.canon(elementType(t))}, func(n *name) { n.typ = contentType(t) })
}

// appendTo runs an append to a list of type t. AddsSome means that there is certainly an element to add.
func (m *machine) appendTo(st *state, c *call, t types.Type, addsSome bool) *value {
	list, added, element := c.args[0], c.args[1], elementType(t)
	if !holdsRefs(element) {
		m.read(st, c.site, join(list, added))
		m.write(st, c.site, refer(without(list.refs, func(r ref) bool { return !r.empty })...))
		return join(refer(without(list.refs, ref.isNil)...).mapRefs(notEmpty), m.unknown(t, plainRef))
	}
	extra := m.load(st, c.site, elements(added), element)
	content := join(m.load(st, c.site, elements(list), element), extra)
	n := m.name(identity{site: c.site}, func(n *name) { n.typ = contentType(t) })

	// These are the arrays that the result may really have.
	arrays := mapped(without(list.refs, func(r ref) bool { return r.isNil() || r.full && addsSome }), notEmpty)
	var twins []*name
	var others []ref
	for _, r := range arrays {
		inPlace := r
		if r.isUnnamedList() && !r.shortened {
			inPlace = m.useSpareRoom(st, n, t, extra)
		}
		if !r.full {
			m.store(st, c.site, elements(refer(inPlace)), extra)
		}
		if inPlace.canBeTwin() {
			twins = with(twins, inPlace.name)
		}
		// The result goes on referring to any other array, which may expire or be shared.
		if !r.canBeTwin() {
			r.present = r.present || r.kind == plainRef
			others = with(others, r)
		}
	}
	result := join(m.newTwin(st, n, m.listHandles(st, content), twins), refer(others...))
	if !addsSome {
		return join(result, nilIf(list))
	}
	return result
}

// useSpareRoom returns the spare room for an append that adds extra and makes the array n. If another append has
// used that room, it was probably for another list, so the loans that would seem to be in both are put in doubt.
func (m *machine) useSpareRoom(st *state, n *name, t types.Type, extra *value) ref {
	room := m.spareRoom(t)
	o, exists := st.heap[room]
	if !exists {
		st.heap[room] = object{content: m.zero(room.typ)}
	}
	isAnother := func(twin *name) bool { return twin != n && twin != n.older }
	for _, r := range m.reach(st, extra, nil).lent {
		m.effects++
		if slices.ContainsFunc(o.twins, isAnother) {
			m.replaced = with(m.replaced, r.name)
		}
	}
	return ref{kind: objectRef, name: room}
}

// newTwin returns a new array with the given element. It is a twin of the arrays and of all their twins.
func (m *machine) newTwin(st *state, n *name, element *value, arrays []*name) *value {
	grown := m.allocate(st, n, tuple(element))
	for _, array := range arrays {
		if array == n {
			array = n.older // the new array has just taken its name
		}
		for _, other := range with(st.heap[array].twins, array) {
			st.addTwin(n, other)
			st.addTwin(other, n)
		}
	}
	return grown
}

// slice runs a slice expression.
func (m *machine) slice(st *state, v *ssa.Slice) *value {
	list, hasRefs := m.eval(st, v.X), !isScalar(v.Type()) && holdsRefs(elementType(v.Type()))
	if v.Max != nil && isZero(v.Max) && !hasRefs {
		return m.unknown(v.Type(), plainRef) // with no capacity, it leads to nothing
	}
	if v.Max != nil && isZero(v.Max) {
		list = join(m.newContainer(st, v, v.Type()), nilIf(list))
	} else if hasRefs && mayPassLength(v) {
		list = join(list, refer(m.pastEnd(st, list, v.Type())...))
	}
	return refer(list.refs...).mapRefs(func(r ref) ref {
		if v.High != nil && (r.kind == lentRef || r.kind == objectRef) {
			r.empty = isZero(v.High)
		}
		if hasRefs && !r.isNil() && (v.High != nil || isOfArray(v)) {
			r.full, r.shortened = leavesNoRoom(v), r.isUnnamedList()
		}
		return r
	})
}

func isOfArray(v *ssa.Slice) bool {
	_, isPointer := v.X.Type().Underlying().(*types.Pointer)
	return isPointer
}

// isLengthOf reports whether n is len(list).
func isLengthOf(n, list ssa.Value) bool {
	call, ok := n.(*ssa.Call)
	return ok && call.Call.Value.String() == "builtin len" && call.Call.Args[0] == list
}

// leavesNoRoom reports whether the result's capacity is its length, as that of a literal or of slices.Clip is.
func leavesNoRoom(v *ssa.Slice) bool {
	if v.High == nil {
		return isOfArray(v)
	}
	return v.High == v.Max || isLengthOf(v.High, v.X) && isLengthOf(v.Max, v.X)
}

// mayPassLength reports whether the result may end after the list does.
func mayPassLength(v *ssa.Slice) bool {
	end := v.High
	if less, ok := end.(*ssa.BinOp); ok && less.Op == token.SUB && isConstant(less.Y) {
		end = less.X
	}
	return end != nil && !isZero(end) && !isLengthOf(end, v.X)
}

// isLiteralList reports whether v is a list that is written out, as the arguments of append(list, a, b) are.
func isLiteralList(v ssa.Value) bool {
	list, ok := v.(*ssa.Slice)
	if !ok || list.Low != nil || list.High != nil || !isOfArray(list) {
		return false
	}
	return program.Deref(list.X.Type()).Underlying().(*types.Array).Len() > 0
}

// pastEnd returns the arrays that have what a list of type t may show if it is resliced past its length. Numbers
// are not followed, so it is not known whether it is. The loans that only those arrays lead to are put in doubt.
func (m *machine) pastEnd(st *state, list *value, t types.Type) []ref {
	var arrays []ref
	for _, r := range list.refs {
		if r.canBeTwin() {
			shown := st.heap[r.name].content
			addsNothing := func(twin ref) bool { return join(shown, st.heap[twin.name].content) == shown }
			arrays = union(arrays, without(st.twinsOf(r), addsNothing))
		} else if r.isUnnamedList() && st.heap[m.spareRoom(t)].content != nil {
			arrays = with(arrays, ref{kind: objectRef, name: m.spareRoom(t)})
		}
	}
	if len(arrays) > 0 {
		shown := m.reach(st, list, nil).lent
		for _, r := range m.reach(st, refer(arrays...), nil).lent {
			if !slices.Contains(shown, r) {
				m.replaced = with(m.replaced, r.name)
			}
		}
	}
	return arrays
}
