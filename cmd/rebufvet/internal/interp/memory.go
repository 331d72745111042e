package interp

import (
	"go/types"
	"slices"
	"strings"

	"golang.org/x/tools/go/ssa"

	"github.com/rebuf/rebuf/cmd/rebufvet/internal/program"
)

// This file has loads and stores. A store replaces what was there only if its address is certainly one place that
// nothing else can write to. Otherwise the place may hold either value afterwards. A store to memory outside the
// run makes the stored value escape.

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

// loadObject loads a t from an object. Other code may have written anything to a part that is shared.
func (m *machine) loadObject(st *state, site ssa.Instruction, r ref, t types.Type) *value {
	o, ok := st.heap[r.name]
	if !ok {
		return m.unknown(t, unseenRef)
	}
	m.noteAccess(st, r.name, t)
	if r.isBuilt() {
		m.touch(st, site, r)
	}
	if r.is(wrapper) {
		if !holdsRefs(t) {
			m.readAll(st, site, refer(r))
		}
		return spread(t, ref{kind: objectRef, name: r.name, expiry: r.expiry})
	}
	loaded := o.content.at(r.path)
	if st.isWrittenOutside(r) || slices.ContainsFunc(st.twinsOf(r), st.isWrittenOutside) {
		return join(loaded.forgetConstants(), m.unknown(t, unseenRef))
	}
	return loaded
}

// isWrittenOutside reports whether code outside the run may write to an address in an object.
func (st *state) isWrittenOutside(address ref) bool {
	return slices.ContainsFunc(st.heap[address.name].shares, func(s share) bool { return !s.private && overlap(s.path, address.path) })
}

// overlap reports whether one of two paths leads into the other, so that they share memory.
func overlap(a, b string) bool { return strings.HasPrefix(a, b) || strings.HasPrefix(b, a) }

const maybeShared = "this memory may be shared, or may be the call's own"

// store puts v at an address.
func (m *machine) store(st *state, site ssa.Instruction, address, v *value) {
	_, single := address.only()
	for _, r := range address.refs {
		switch r.kind {
		case nilRef:
		case objectRef:
			m.storeObject(st, site, r, v, single)
			for _, other := range st.twinsOf(r) {
				m.storeObject(st, site, other, v, false)
			}
		case lentRef:
			m.storeLent(st, site, r, v)
		case outsideRef:
			m.escape(st, site, v, share{place: program.PlaceOf(r.origin)})
		default:
			m.escape(st, site, v, share{place: program.PlaceOf(r.origin), doubt: maybeShared})
		}
	}
}

// storeObject stores v in an object. Single means that the address can be nothing else.
func (m *machine) storeObject(st *state, site ssa.Instruction, r ref, v *value, single bool) {
	if _, ok := st.heap[r.name]; !ok {
		m.escape(st, site, v, share{doubt: maybeShared})
		return
	}
	if r.isBuilt() {
		m.touch(st, site, r)
		if r.is(wrapper) {
			m.doubtStoreInClone(st, site, r.name, v)
		}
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
	if !ok || !holdsRefs(store.Val.Type()) || !m.Program.Written(store.Parent()) || !isInLoop(store) {
		return
	}
	if _, isOne := element.Index.(*ssa.Const); isOne || len(m.reach(st, v, nil).lent) > 0 {
		return
	}
	objects := refer(without(address.refs, func(r ref) bool { return r.kind != objectRef })...)
	for _, r := range m.reach(st, objects, nil).lent {
		// A built list's own memory stays, whatever is put in it.
		if !slices.ContainsFunc(objects.refs, func(list ref) bool { return list.name == r.name }) {
			m.replaced = with(m.replaced, r.name)
		}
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

// read reads the bytes of a slice or a string.
func (m *machine) read(st *state, site ssa.Instruction, v *value) {
	for _, r := range v.refs {
		if r.is(wrapper) {
			m.readAll(st, site, refer(r))
		} else if r.isBorrowed() {
			m.touch(st, site, r)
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
