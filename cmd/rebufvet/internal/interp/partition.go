package interp

import (
	"go/constant"
	"go/types"
	"maps"
	"slices"

	"golang.org/x/tools/go/ssa"
)

// Joining every state at a point would mix the path on which a Recv failed with the one on which it succeeded, and
// raise false alarms. Keeping them all apart would never end. This file is the compromise: a state has a key
// that sums up what matters about it, and only states with equal keys are joined.

// A partition holds the states that reach one point. Those with one key are joined. As
// there come to be more, the key leaves out more, so that their number stays small.
type partition struct {
	entries []*entry
	isKeyed bool // the first entry has its key
}

type entry struct {
	key     uint64
	state   *state
	pending bool // it has changed since it was last taken
}

// A width is the numbers of entries from which keys leave out truths, and then everything.
type width struct{ fine, coarse int }

func (m *machine) width() width {
	if m.care == quick {
		return width{0, 4}
	}
	return width{10, 24}
}

// usableKeys returns how many of a state's keys may match an entry, in a partition that has so many.
func (w width) usableKeys(entries int) int {
	switch {
	case entries >= w.coarse:
		return 3
	case entries >= w.fine:
		return 2
	}
	return 1
}

// tidyKeys drops st's garbage, and returns its keys from the finest to one that all states share.
func (st *state) tidyKeys() [3]uint64 {
	st.collect()
	fine, coarse := st.keys()
	panics := bit(st.panicking != nil) // such a state takes other paths altogether
	return [3]uint64{fine + panics, coarse + panics, panics}
}

// add takes over st.
func (p *partition) add(st *state, w width) {
	// Most points are reached once, so the first state's key is put off until a second comes.
	if len(p.entries) == 0 {
		p.entries = []*entry{{state: st, pending: true}}
		return
	}
	if !p.isKeyed {
		first := p.entries[0]
		keys := first.state.tidyKeys()
		first.key, p.isKeyed = keys[w.usableKeys(0)-1], true
	}
	keys, usable := st.tidyKeys(), w.usableKeys(len(p.entries))
	for _, key := range keys[:usable] {
		for _, e := range p.entries {
			if e.key == key {
				grown := e.state.absorb(st)
				e.pending = e.pending || grown
				return
			}
		}
	}
	p.entries = append(p.entries, &entry{keys[usable-1], st, true})
}

// take returns a copy of a state that has changed since it was last taken, or nil.
func (p *partition) take() *state {
	for _, e := range p.entries {
		if e.pending {
			e.pending = false
			return e.state.clone()
		}
	}
	return nil
}

// states gives up the partition's states.
func (p *partition) states() []*state {
	var states []*state
	for _, e := range p.entries {
		states = append(states, e.state)
	}
	return states
}

// merge joins the states that need not be kept apart.
func (m *machine) merge(states []*state) []*state {
	if len(states) < 2 {
		return states
	}
	var p partition
	for _, st := range states {
		p.add(st, m.width())
	}
	return p.states()
}

// collect drops the objects and loans that nothing can reach, so that they do not keep states apart.
func (st *state) collect() {
	live := make(map[*name]bool, len(st.heap))
	var mark func(*name)
	visit := func(v *value) {
		if v != nil && len(v.parts) == 0 {
			for _, r := range v.refs {
				mark(r.name)
			}
			return
		}
		for _, n := range v.namesIn() {
			mark(n)
		}
	}
	mark = func(n *name) {
		if n != nil && !live[n] {
			live[n] = true
			o := st.heap[n]
			visit(o.content)
			for _, twin := range o.twins {
				mark(twin)
			}
		}
	}
	for n := range st.heap {
		if n.role == spareRoom {
			mark(n) // the lists that lead to it have no names
		}
	}
	for _, f := range st.frames {
		visit(f.pinned)
		for _, v := range f.registers {
			visit(v)
		}
		for _, d := range f.deferred {
			visit(d.operands)
		}
	}
	visit(st.result)
	visit(st.panicking)
	for _, t := range st.tasks {
		visit(t.operands)
	}
	for _, e := range st.exposures {
		live[e.loan] = true
	}
	maps.DeleteFunc(st.heap, func(n *name, _ object) bool { return !live[n] })
	st.loans = without(st.loans, func(l loan) bool {
		return !live[l.name] && !slices.ContainsFunc(l.holders, func(h *name) bool { return live[h] && h.isHandle() })
	})
	isDead := func(f fact) bool { return f.name != nil && f.name.role == variable && !live[f.name] }
	st.must, st.may = without(st.must, isDead), without(st.may, isDead)
}

// mix hashes numbers in order. Keys add hashes up, so that the order of a set does not matter.
func mix(numbers ...uint64) uint64 {
	var hash uint64 = 0x9e3779b97f4a7c15
	for _, n := range numbers {
		hash = (hash ^ n) * 0xff51afd7ed558ccd
		hash ^= hash >> 32
	}
	return hash
}

func bit(b bool) uint64 {
	if b {
		return 1
	}
	return 0
}

func (n *name) id() uint64 {
	if n == nil {
		return 0
	}
	return n.number
}

// keys returns two summaries of st. The coarse one has what is lent and running, and which
// errors are nil. The fine one adds the known truths, and where the loans are.
func (st *state) keys() (fine, coarse uint64) {
	var k keyMaker
	for _, l := range st.loans {
		// Each optional part of a built message would double the states.
		if l.name.built && l.doubt == "" && slices.Equal(l.holders, []*name{l.name.scope}) {
			continue
		}
		k.coarse += mix(1, l.name.id(), bit(l.frozen != nil), bit(l.loose), bit(l.doubt != ""))
		for _, holder := range l.holders {
			k.coarse += mix(2, l.name.id(), holder.id())
		}
	}
	for _, t := range st.tasks {
		k.coarse += mix(3, t.name.id())
	}
	for _, f := range slices.Concat(st.must, st.may) {
		if !f.isSignal() {
			k.coarse += mix(4, uint64(f.kind), f.name.id(), f.thread.id())
		}
	}
	k.coarse += mix(5, bit(len(st.exposures) > 0))
	for _, d := range st.top().deferred {
		k.coarse += mix(6, uint64(d.site.Block().Index))
	}
	for register, v := range st.top().registers {
		where := mix(7, hashText(register.Name()))
		k.add(where, v, register.Type())
		if choice, ok := register.(*ssa.Extract); ok && isSelect(choice.Tuple) && choice.Index == 0 && v.known != nil {
			index, _ := constant.Uint64Val(v.known)
			k.coarse += mix(where, index)
		}
	}
	for n, o := range st.heap {
		if !n.isOld() && n.typ != nil {
			k.add(mix(8, n.id()), o.content, n.typ)
		}
	}
	k.addResult(9, st.result)
	return k.coarse + k.fine, k.coarse + 1
}

func isSelect(v ssa.Value) bool {
	_, ok := v.(*ssa.Select)
	return ok
}

func hashText(text string) uint64 {
	hash := mix()
	for _, c := range []byte(text) {
		hash = mix(hash, uint64(c))
	}
	return hash
}

type keyMaker struct{ fine, coarse uint64 }

func (k *keyMaker) add(where uint64, v *value, t types.Type) {
	if len(v.parts) == 0 {
		k.addLeaf(where, v, t == errorType)
		return
	}
	if !v.hasSummary {
		parts, _ := partsOf(t)
		if _, isArray := t.Underlying().(*types.Array); isArray {
			parts = nil
		}
		for i := range min(len(parts), len(v.parts)) {
			v.summary.add(uint64(i), v.parts[i], parts[i])
		}
		v.hasSummary = true
	}
	if v.summary.fine != 0 {
		k.fine += mix(where, v.summary.fine)
	}
	if v.summary.coarse != 0 {
		k.coarse += mix(where, v.summary.coarse)
	}
}

// addResult adds a call's result, whose last part is taken to be its error.
func (k *keyMaker) addResult(where uint64, v *value) {
	if v == nil {
		return
	}
	k.addLeaf(where, v, true)
	for i, part := range v.parts {
		k.addLeaf(mix(where, uint64(i)), part, i == len(v.parts)-1)
	}
}

func (k *keyMaker) addLeaf(where uint64, v *value, isError bool) {
	if isError {
		k.coarse += mix(where, bit(v.isNil()), bit(v.mayBeNil()))
	}
	if v.known != nil && v.known.Kind() == constant.Bool {
		k.fine += mix(where, 2, bit(constant.BoolVal(v.known)))
	}
	var valid, expired, empty bool
	for _, r := range v.refs {
		isLent := r.kind == lentRef && !r.empty || r.kind == handleRef
		valid = valid || isLent && r.expiry == nil
		expired = expired || (isLent || r.isBuilt()) && r.expiry != nil
		empty = empty || r.empty && r.kind == objectRef
	}
	if valid || expired || empty {
		k.fine += mix(where, 3, bit(valid), bit(expired), bit(empty))
	}
}
