package interp

import (
	"go/types"
	"maps"
	"slices"

	"golang.org/x/tools/go/ssa"
)

// This file has the state of a run at one point, and how two states are joined into one that covers both.
// Joining can only add possibilities, and there are finitely many, which is why the run of a loop ends.

// A state is what may be true at one point of a run. Its heap and its top frame are its
// own. All else is shared with its clones, and is replaced and not changed.
type state struct {
	frames    []*frame
	heap      map[*name]object
	result    *value // of the call that has just returned
	panicking *value // the value of the panic that is under way, or nil

	loans     []loan
	exposures []exposure
	tasks     []task
	must      []fact // true on every path that leads here
	may       []fact // true on some
	// exit is the latest return in the user's code.
	exit *event
}

// frame holds the variables of one active call.
type frame struct {
	registers map[ssa.Value]*value // those that are still to be used
	deferred  []deferred
	pinned    *value // what a model needs after the calls that it makes
}

// deferred is a call that runs when its function returns.
type deferred struct {
	site     *ssa.Defer
	operands *value // the function, then its arguments
	maybe    bool   // only some paths defer it
}

// object is a variable, an array, a map, a channel or a closure that the run has made.
type object struct {
	content  *value
	shares   []share
	twins    []*name // the arrays that may be the same memory as this one (arrays.go)
	loan     *name   // that the object borrowed as a received message
	received bool    // it is a received message
}

// A share is a part of an object that code outside the run can reach.
type share struct {
	path   string
	place  *types.Var // through which it can
	doubt  string     // why it may not keep the object
	reason string     // how it came to be shared, if not by a store or a send
	// private means that nothing else writes to the object, though something may read it.
	private bool
}

type factKind uint8

const (
	abandoned factKind = iota // a scope lends no more
	maybeAbandoned
	closedElsewhere // a scope is closed by another goroutine than the one that made it
	canceled        // a context is done
	counted         // a WaitGroup has had an Add
	succeeded       // the handler has returned no error to rebuf
	maybeSucceeded  // it has returned no response, and an error that may be nil

	// These are signals, which do not keep states apart.
	sent
	closed
	finished // a WaitGroup has had a Done
)

// fact is something that has happened to a scope, a context, a channel or a WaitGroup.
type fact struct {
	kind   factKind
	name   *name
	path   string
	thread *name // the goroutine that made it true, where that matters; nil is the entry's
}

func (f fact) isSignal() bool { return f.kind == sent || f.kind == closed || f.kind == finished }

func (st *state) top() *frame { return st.frames[len(st.frames)-1] }

// clone returns a state that can be changed without affecting st.
func (st *state) clone() *state {
	c := *st
	c.heap = maps.Clone(st.heap)
	c.frames = slices.Clone(st.frames)
	c.ownTop()
	return &c
}

// ownTop copies the top frame, which may be shared with a clone, so that it can be changed in place.
func (st *state) ownTop() {
	top := *st.top()
	top.registers = maps.Clone(top.registers)
	st.frames[len(st.frames)-1] = &top
}

func (st *state) pushFrame(pinned *value) {
	st.frames = append(st.frames, &frame{registers: map[ssa.Value]*value{}, pinned: pinned})
}

// popFrames leaves the first n frames.
func (st *state) popFrames(n int) {
	st.frames = st.frames[:n]
	st.ownTop()
}

// absorb makes st cover other too, which has as many frames. It reports whether st has changed.
func (st *state) absorb(other *state) bool {
	var j joiner
	for i, theirs := range other.frames {
		if st.frames[i] != theirs {
			st.frames[i] = j.frames(st.frames[i], theirs)
		}
	}
	for n, theirs := range other.heap {
		st.heap[n] = j.objects(st.heap[n], theirs)
	}
	st.result, st.panicking = j.values(st.result, other.result), j.values(st.panicking, other.panicking)
	st.loans = joinNamed(&j, st.loans, other.loans, func(l loan) *name { return l.name }, j.loans)
	st.tasks = joinNamed(&j, st.tasks, other.tasks, func(t task) *name { return t.name }, j.tasks)
	st.exposures = changed(&j, st.exposures, union(st.exposures, other.exposures))
	st.may = changed(&j, st.may, union(st.may, other.may))
	st.must = changed(&j, st.must, intersection(st.must, other.must))
	return j.changed
}

// A joiner joins the pieces of two states, and notes whether the first has changed.
type joiner struct{ changed bool }

// changed returns after, which is a union or an intersection with before.
func changed[T any](j *joiner, before, after []T) []T {
	j.changed = j.changed || len(before) != len(after)
	return after
}

func (j *joiner) values(a, b *value) *value {
	joined := join(a, b)
	j.changed = j.changed || joined != a
	return joined
}

func (j *joiner) either(a, b bool) bool {
	j.changed = j.changed || b && !a
	return a || b
}

// first returns a, unless only b is set.
func first[T comparable](j *joiner, a, b T) T {
	var none T
	if a != none || b == none {
		return a
	}
	j.changed = true
	return b
}

func (j *joiner) objects(a, b object) object {
	return object{
		j.values(a.content, b.content),
		changed(j, a.shares, union(a.shares, b.shares)),
		changed(j, a.twins, union(a.twins, b.twins)),
		first(j, a.loan, b.loan),
		j.either(a.received, b.received),
	}
}

func (j *joiner) frames(a, b *frame) *frame {
	joined := &frame{registers: maps.Clone(a.registers), pinned: j.values(a.pinned, b.pinned)}
	for register, theirs := range b.registers {
		joined.registers[register] = j.values(a.registers[register], theirs)
	}
	for _, d := range a.deferred {
		i := slices.IndexFunc(b.deferred, d.sameSite)
		d.maybe = j.either(d.maybe, i < 0 || b.deferred[i].maybe)
		if i >= 0 {
			d.operands = j.values(d.operands, b.deferred[i].operands)
		}
		joined.deferred = append(joined.deferred, d)
	}
	for _, d := range b.deferred {
		if !slices.ContainsFunc(a.deferred, d.sameSite) {
			d.maybe, j.changed = true, true
			joined.deferred = append(joined.deferred, d)
		}
	}
	return joined
}

func (d deferred) sameSite(other deferred) bool { return d.site == other.site }

// joinNamed joins two lists of things that have names, combining those that share one.
func joinNamed[T any](j *joiner, a, b []T, nameOf func(T) *name, combine func(T, T) T) []T {
	for _, theirs := range b {
		i := slices.IndexFunc(a, func(ours T) bool { return nameOf(ours) == nameOf(theirs) })
		if i < 0 {
			a, j.changed = append(slices.Clip(a), theirs), true
		} else {
			a = replace(a, i, combine(a[i], theirs))
		}
	}
	return a
}

// mapRefs applies change to every ref in the state.
func (st *state) mapRefs(change func(ref) ref) {
	for i, f := range st.frames {
		st.frames[i] = f.mapRefs(change)
	}
	for n, o := range st.heap {
		o.content = o.content.mapRefs(change)
		st.heap[n] = o
	}
	st.result, st.panicking = st.result.mapRefs(change), st.panicking.mapRefs(change)
	st.tasks = slices.Clone(st.tasks)
	for i := range st.tasks {
		st.tasks[i].operands = st.tasks[i].operands.mapRefs(change)
	}
}

func (f *frame) mapRefs(change func(ref) ref) *frame {
	next := *f
	next.pinned = f.pinned.mapRefs(change)
	same := next.pinned == f.pinned
	copied := false
	for register, v := range f.registers {
		if after := v.mapRefs(change); after != v {
			if !copied {
				next.registers, copied = maps.Clone(f.registers), true
			}
			next.registers[register] = after
		}
	}
	for i, d := range f.deferred {
		d.operands = d.operands.mapRefs(change)
		if d != f.deferred[i] {
			next.deferred, same = replace(next.deferred, i, d), false
		}
	}
	if same && !copied {
		return f
	}
	if !copied {
		next.registers = maps.Clone(f.registers)
	}
	return &next
}

// age makes n free for a new thing, by giving what has it now its older name. It returns the change to refs.
func (st *state) age(n *name) func(ref) ref {
	rename := func(other *name) *name {
		if other == n {
			return n.older
		}
		return other
	}
	change := func(r ref) ref {
		r.name = rename(r.name)
		return r
	}
	st.mapRefs(change)
	var j joiner
	if o, ok := st.heap[n]; ok {
		st.heap[n.older] = j.objects(st.heap[n.older], o)
		delete(st.heap, n)
	}
	for holder, o := range st.heap {
		o.loan, o.twins = rename(o.loan), mapped(o.twins, rename)
		st.heap[holder] = o
	}
	loans, tasks := st.loans, st.tasks
	st.loans, st.tasks = nil, nil
	for _, l := range loans {
		l.name, l.holders = rename(l.name), mapped(l.holders, rename)
		st.loans = joinNamed(&j, st.loans, []loan{l}, func(l loan) *name { return l.name }, mergeGenerations)
	}
	renameFact := func(f fact) fact { return fact{f.kind, rename(f.name), f.path, rename(f.thread)} }
	for _, t := range tasks {
		t.name, t.touched, t.signals = rename(t.name), mapped(t.touched, rename), mapped(t.signals, renameFact)
		st.tasks = joinNamed(&j, st.tasks, []task{t}, func(t task) *name { return t.name }, j.tasks)
	}
	st.exposures = mapped(st.exposures, func(e exposure) exposure {
		e.loan, e.task = rename(e.loan), rename(e.task)
		return e
	})
	st.may = mapped(st.may, renameFact)
	// What was true of the latest is not true of all the older ones.
	st.must = without(st.must, func(f fact) bool { return f.name == n })
	return change
}
