package interp

import (
	"slices"
	"testing"
)

var (
	outside = ref{kind: outsideRef}
	unseen  = ref{kind: unseenRef}
)

func wantRefs(t *testing.T, v *value, want ...ref) {
	t.Helper()
	if len(v.refs) != len(want) || len(intersection(v.refs, want)) != len(want) {
		t.Errorf("got the refs %+v, want %+v", v.refs, want)
	}
}

func TestJoinCoversBothValues(t *testing.T) {
	a, b := tuple(refer(outside), text("same"), yes), tuple(refer(unseen), text("same"), no)
	joined := join(a, b)
	wantRefs(t, joined.part(0), outside, unseen)
	if got, _ := joined.part(1).text(); got != "same" {
		t.Errorf("got %q, want the constant that both have", got)
	}
	if joined.part(2).known != nil {
		t.Errorf("got %v for true or false, want no constant", joined.part(2).known)
	}
	wantRefs(t, a.part(0), outside) // a value is never changed
}

// Callers compare pointers to learn whether a join added anything, and so whether a loop needs another turn.
func TestJoinReturnsItsFirstValueIfNothingIsNew(t *testing.T) {
	wide := tuple(refer(outside, unseen), scalar)
	for _, narrow := range []*value{nil, wide, tuple(refer(unseen), yes), tuple(refer(unseen, outside), scalar)} {
		if join(wide, narrow) != wide {
			t.Errorf("joining %+v made a new value", narrow)
		}
	}
	if join(yes, scalar) == yes {
		t.Error("losing a constant did not make a new value")
	}
}

func TestPartsAreReplacedOneAtATime(t *testing.T) {
	before := tuple(nilValue, tuple(nilValue, refer(unseen)))
	path := fieldStep(1) + fieldStep(0)
	after := before.withPart([]rune(path), refer(outside))
	wantRefs(t, after.at(path), outside)
	wantRefs(t, after.at(fieldStep(1)+fieldStep(1)), unseen)
	if !before.at(path).isNil() || !after.part(0).isNil() {
		t.Error("another part, or the original, has changed")
	}
}

// Package unsafe can give memory a type with parts that its value lacks. No ref may get lost that way.
func TestAMissingPartStandsForAllOfThem(t *testing.T) {
	v := tuple(refer(outside))
	wantRefs(t, v.part(3), outside)
	wantRefs(t, v.withPart([]rune(fieldStep(3)), refer(unseen)).flat(), outside, unseen)
}

func TestWhatMayBeNil(t *testing.T) {
	for _, c := range []struct {
		name            string
		v               *value
		isNil, mayBeNil bool
	}{
		{"nil", nilValue, true, true},
		{"outside memory", refer(outside), false, true},
		{"outside memory that was tested", notNil(refer(outside, ref{kind: nilRef})), false, false},
		{"a new error", private, false, false},
		{"a nil pointer in an interface", refer(ref{kind: nilRef, dynamic: errorType}), false, false},
		{"nil that other code may have overwritten", nilValue.forgetConstants(), false, true},
	} {
		if c.v.isNil() != c.isNil || c.v.mayBeNil() != c.mayBeNil {
			t.Errorf("%s: got isNil %v and mayBeNil %v", c.name, c.v.isNil(), c.v.mayBeNil())
		}
	}
}

// States share their lists with their clones.
func TestListHelpersLeaveTheirArgumentsAlone(t *testing.T) {
	backing := []int{1, 2, 3}
	list := backing[:2]
	for _, c := range []struct{ got, want []int }{
		{with(list, 9), []int{1, 2, 9}},
		{union(list, []int{2, 8}), []int{1, 2, 8}},
		{intersection(list, []int{2, 8}), []int{2}},
		{replace(list, 0, 7), []int{7, 2}},
		{mapped(list, func(int) int { return 5 }), []int{5}},
	} {
		if !slices.Equal(c.got, c.want) {
			t.Errorf("got %v, want %v", c.got, c.want)
		}
	}
	if !slices.Equal(backing, []int{1, 2, 3}) {
		t.Errorf("the array has become %v", backing)
	}
}
