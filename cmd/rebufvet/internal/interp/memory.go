package interp

import (
	"go/types"
	"slices"
	"strings"

	"golang.org/x/tools/go/ssa"

	"github.com/rebuf/rebuf/cmd/rebufvet/internal/program"
)

// allocate makes a new object, and returns a pointer to it. Other values that the caller
// holds outside the state may then name the new object in place of an older one.
func (m *machine) allocate(st *state, n *name, content *value) *value {
	if _, exists := st.heap[n]; exists {
		content = content.mapRefs(st.age(n))
	}
	st.heap[n] = object{content: content}
	return refer(ref{kind: objectRef, name: n})
}

// newVariable makes an object of type t.
func (m *machine) newVariable(st *state, site ssa.Instruction, t types.Type, content *value) *value {
	return m.allocate(st, m.name(identity{site: site}, func(n *name) { n.typ = t }), content)
}

// inside returns the address of a part of what address points to.
func inside(address *value, step string) *value {
	return address.mapRefs(func(r ref) ref {
		switch {
		case r.kind == objectRef && !r.is(wrapper):
			r.path += step
		case r.isForeign() && step != elementStep:
			r.origin = nil // the field is a nearer place
		}
		return r
	})
}

// elements returns the address of the elements of a slice, a map or a channel that has any.
func elements(container *value) *value {
	return inside(refer(without(container.refs, func(r ref) bool { return r.empty })...), elementStep)
}

// load returns what may be at an address. Through nil, it returns the zero value.
func (m *machine) load(st *state, site ssa.Instruction, address *value, t types.Type) *value {
	var loaded *value
	for _, r := range address.refs {
		switch r.kind {
		case nilRef:
		case objectRef:
			loaded = join(loaded, m.loadObject(st, site, r, t))
		case lentRef:
			m.touch(st, site, r)
			loaded = join(loaded, m.lentPart(t, r))
		case plainRef, outsideRef:
			loaded = join(loaded, m.unknown(t, r.kind))
		default:
			loaded = join(loaded, m.unknown(t, unseenRef))
		}
	}
	if loaded == nil {
		return m.zero(t)
	}
	return loaded
}

func (m *machine) loadObject(st *state, site ssa.Instruction, r ref, t types.Type) *value {
	o, ok := st.heap[r.name]
	if !ok {
		return m.unknown(t, unseenRef)
	}
	m.noteAccess(st, r.name, t)
	if r.is(wrapper) {
		if !holdsRefs(t) {
			m.readAll(st, site, refer(r))
		}
		return spread(t, ref{kind: objectRef, name: r.name})
	}
	loaded := o.content.at(r.path)
	for _, s := range o.shares {
		if !s.private && overlap(s.path, r.path) {
			return join(loaded.forgetConstants(), m.unknown(t, unseenRef))
		}
	}
	return loaded
}

func overlap(a, b string) bool { return strings.HasPrefix(a, b) || strings.HasPrefix(b, a) }

// store puts v at an address.
func (m *machine) store(st *state, site ssa.Instruction, address, v *value) {
	_, single := address.only()
	for _, r := range address.refs {
		switch r.kind {
		case nilRef:
		case objectRef:
			m.storeObject(st, site, r, v, single)
		case lentRef:
			m.storeLent(st, site, r, v)
		case outsideRef:
			m.escape(st, site, v, share{place: program.PlaceOf(r.origin)})
		default:
			m.escape(st, site, v, share{place: program.PlaceOf(r.origin), doubt: "this memory may be shared, or may be the call's own"})
		}
	}
}

func (m *machine) storeObject(st *state, site ssa.Instruction, r ref, v *value, single bool) {
	if _, ok := st.heap[r.name]; !ok {
		m.escape(st, site, v, share{doubt: "this memory may be shared"})
		return
	}
	inContainer := strings.Contains(r.path, elementStep) || r.is(wrapper)
	if inContainer {
		v = m.listHandles(st, v)
	}
	o := st.heap[r.name]
	shares := without(o.shares, func(s share) bool { return !overlap(s.path, r.path) })
	before := o.content.at(r.path)
	after := v
	if r.is(wrapper) {
		after = join(before, v.flat())
	} else if inContainer || !single || r.name.isOld() || len(shares) > 0 || m.isConcurrent(st, r.name) {
		after = join(before, v)
	}
	o.content = o.content.withPart([]rune(r.path), after)
	st.heap[r.name] = o
	for _, s := range shares {
		m.escape(st, site, v, s)
	}
	m.noteStore(st, r.name, after != before)
}

// noteOverwrite puts the loans in a list in doubt when an element is replaced by something that
// has none. The elements are not told apart, and a loop may be replacing them all.
func (m *machine) noteOverwrite(st *state, store *ssa.Store, address, v *value) {
	element, ok := store.Addr.(*ssa.IndexAddr)
	if !ok || !m.Program.Written(store.Parent()) || !isInLoop(store) || !holdsRefs(store.Val.Type()) || len(m.reach(st, v, nil).lent) > 0 {
		return
	}
	if _, isOne := element.Index.(*ssa.Const); isOne {
		return
	}
	objects := refer(without(address.refs, func(r ref) bool { return r.kind != objectRef })...)
	for _, r := range m.reach(st, objects, nil).lent {
		m.replaced = with(m.replaced, r.name)
	}
}

// listHandles marks the handles that v leads to as being in a container.
func (m *machine) listHandles(st *state, v *value) *value {
	mark := func(r ref) ref {
		r.listed = r.kind == handleRef
		return r
	}
	found := m.reach(st, v, nil)
	if len(found.handles) == 0 {
		return v
	}
	for _, r := range found.objects {
		o := st.heap[r.name]
		o.content = o.content.mapRefs(mark)
		st.heap[r.name] = o
	}
	return v.mapRefs(mark)
}

// A reach is what a value leads to.
type reach struct {
	lent, objects, handles []ref
	stopped                []ref // what the search was told not to enter
	// receives means that there is a stream that lends, or a handler that is yet to run.
	receives bool
	// acts means that there is a scope, or a function that uses rebuf.
	acts bool
}

// matters reports whether code that is given the value has to be followed.
func (r *reach) matters() bool { return len(r.lent)+len(r.handles) > 0 || r.receives || r.acts }

// reach returns what v leads to, short of the refs for which stop, if not nil, is true.
func (m *machine) reach(st *state, v *value, stop func(ref) bool) *reach {
	found := &reach{}
	var visit func(ref)
	visit = func(r ref) {
		if stop != nil && stop(r) {
			found.stopped = with(found.stopped, r)
			return
		}
		// Whoever has it in an interface may call a method that makes a loan.
		found.acts = found.acts || r.kind == objectRef && m.relevantTypes[r.dynamic]
		switch r.kind {
		case lentRef:
			if r.expiry != nil || st.loan(r.name) != nil {
				found.lent = with(found.lent, r)
			}
		case handleRef:
			found.handles = with(found.handles, r)
		case streamRef:
			found.receives = found.receives || r.is(lendingStream) && !st.isAbandoned(r.name.scope)
		case scopeRef:
			found.acts = found.acts || r.is(ownScope)
		case functionRef:
			found.acts = found.acts || m.relevant[r.origin.(*ssa.Function)]
		case objectRef:
			part := ref{kind: objectRef, name: r.name, path: r.path}
			o, ok := st.heap[r.name]
			if ok && !slices.Contains(found.objects, part) {
				found.objects = append(found.objects, part)
				found.receives = found.receives || r.is(model)
				found.acts = found.acts || m.relevant[r.name.fn]
				o.content.at(r.path).eachRef(visit)
			}
		}
	}
	v.eachRef(visit)
	return found
}

// readAll reads everything that v leads to.
func (m *machine) readAll(st *state, site ssa.Instruction, v *value) {
	m.readReach(st, site, m.reach(st, v, func(r ref) bool { return r.is(closure) }))
}

func (m *machine) readReach(st *state, site ssa.Instruction, found *reach) {
	for _, r := range found.objects {
		m.noteAccess(st, r.name, r.name.typ)
	}
	for _, r := range found.lent {
		r.bytes = true // a message's are read too
		m.touch(st, site, r)
	}
}

// read reads the bytes of a slice or a string.
func (m *machine) read(st *state, site ssa.Instruction, v *value) {
	for _, r := range v.refs {
		if r.kind == lentRef {
			m.touch(st, site, r)
		} else if r.is(wrapper) {
			m.readAll(st, site, refer(r))
		}
	}
}

// write writes to the bytes of a slice, within its capacity.
func (m *machine) write(st *state, site ssa.Instruction, v *value) {
	for _, r := range v.refs {
		r.empty = false
		m.read(st, site, refer(r))
		if l := st.loan(r.name); r.kind == lentRef && r.expiry == nil && l != nil && l.frozen != nil {
			m.reportFrozenWrite(l, m.event(site, "written", ""))
		}
	}
}
