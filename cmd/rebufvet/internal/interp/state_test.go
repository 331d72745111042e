package interp

import (
	"slices"
	"testing"
)

// emptyMachine returns a machine that has no program, for the parts of the interpreter that read no source.
func emptyMachine() (*machine, *state) {
	return (&Config{Interpreter: &Interpreter{}}).newMachine(nil)
}

// hold makes v reachable in a state, as a variable would.
func (st *state) hold(v *value) { st.top().pinned = v }

func (st *state) held() *value { return st.top().pinned }

func TestACloneIsIndependent(t *testing.T) {
	m, st := emptyMachine()
	pointer := m.allocate(st, m.name(identity{}, nil), nilValue)
	clone := st.clone()
	m.store(clone, nil, pointer, refer(outside))
	clone.hold(pointer)
	if !m.load(st, nil, pointer, errorType).isNil() || st.held() != nil {
		t.Error("a change to the clone shows in the original")
	}
}

func TestAbsorbKeepsOnlyWhatIsTrueOfBoth(t *testing.T) {
	both, one := fact{kind: canceled}, fact{kind: abandoned}
	_, a := emptyMachine()
	b := a.clone()
	a.must, b.must, b.may = []fact{both, one}, []fact{both}, []fact{one}
	if !a.absorb(b) {
		t.Error("the first absorb reports no change")
	}
	if !slices.Equal(a.must, []fact{both}) || !slices.Equal(a.may, []fact{one}) {
		t.Errorf("got must %v and may %v", a.must, a.may)
	}
	if a.absorb(b) {
		t.Error("the second absorb reports a change, so a loop would never end")
	}
}

func TestOnlyAStoreToTheLatestObjectReplaces(t *testing.T) {
	m, st := emptyMachine()
	n := m.name(identity{}, nil)
	st.hold(m.allocate(st, n, refer(outside)))
	latest := m.allocate(st, n, refer(outside)) // as on a loop's next turn
	older := st.held()
	if older.refs[0].name != n.older {
		t.Fatal("the first pointer has not moved to the older name")
	}
	m.store(st, nil, latest, refer(unseen))
	m.store(st, nil, older, refer(unseen))
	wantRefs(t, m.load(st, nil, latest, errorType), unseen)
	wantRefs(t, m.load(st, nil, older, errorType), outside, unseen)
}

func TestAStoreToOneOfTwoObjectsReplacesNeither(t *testing.T) {
	m, st := emptyMachine()
	a := m.allocate(st, m.name(identity{index: 1}, nil), refer(outside))
	b := m.allocate(st, m.name(identity{index: 2}, nil), refer(outside))
	m.store(st, nil, join(a, b), refer(unseen))
	wantRefs(t, m.load(st, nil, a, errorType), outside, unseen)
}

func TestCollectDropsOnlyWhatIsUnreachable(t *testing.T) {
	m, st := emptyMachine()
	inner, outer, garbage := m.name(identity{index: 1}, nil), m.name(identity{index: 2}, nil), m.name(identity{index: 3}, nil)
	st.hold(m.allocate(st, outer, tuple(m.allocate(st, inner, scalar))))
	m.allocate(st, garbage, scalar)
	st.collect()
	if len(st.heap) != 2 || st.heap[garbage].content != nil {
		t.Errorf("got %d objects, want the two that are reachable", len(st.heap))
	}
}

func TestMergeKeepsFailureApartFromSuccess(t *testing.T) {
	m, st := emptyMachine()
	var states []*state
	for _, err := range []*value{nilValue, private, nilValue, private} {
		states = append(states, m.returns(st.clone(), scalar, err)...)
	}
	merged := m.merge(states)
	if len(merged) != 2 || !merged[0].result.part(1).isNil() || merged[1].result.part(1).mayBeNil() {
		t.Errorf("got %d states, want one with a nil error and one with an error", len(merged))
	}
}

func TestAPartitionStaysSmallAndLosesNothing(t *testing.T) {
	m, st := emptyMachine()
	var p partition
	const states = 100
	for i := range states {
		next := st.clone()
		next.may = []fact{{kind: counted, name: m.name(identity{role: goroutine, index: i}, nil)}}
		p.add(next, m.width())
	}
	var facts []fact
	for _, kept := range p.states() {
		facts = union(facts, kept.may)
	}
	if len(p.entries) > m.width().coarse+1 || len(facts) != states {
		t.Errorf("got %d states with %d facts", len(p.entries), len(facts))
	}
}

func TestAStateIsTakenAgainOnlyIfItHasGrown(t *testing.T) {
	m, st := emptyMachine()
	var p partition
	add := func(v *value) bool {
		next := st.clone()
		next.hold(v)
		p.add(next, m.width())
		return p.take() != nil
	}
	got := []bool{add(refer(outside)), add(refer(outside)), add(refer(unseen)), add(refer(outside))}
	if want := []bool{true, false, true, false}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
