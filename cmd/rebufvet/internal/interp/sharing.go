package interp

import (
	"cmp"
	"go/types"
	"slices"

	"golang.org/x/tools/go/ssa"
)

// This file has what goroutines see of each other: what one publishes to its starter, and when one has to be run
// again because another has written to something that it reads.

// publish shows the running goroutine's state to its starter.
func (m *machine) publish(st *state) {
	run := m.thread
	if run == nil {
		return
	}
	m.charge(st)
	visible := st.clone()
	visible.result, visible.panicking = nil, nil
	visible.popFrames(run.depth)
	if run.seen == nil {
		run.seen = visible
	} else {
		run.seen.absorb(visible)
	}
}

// noteWork notes that the running goroutine has not finished, whatever it has signalled.
func (m *machine) noteWork(st *state) {
	for _, f := range st.may {
		if m.thread != nil && f.isSignal() && f.thread == m.thread.name {
			m.thread.spoiled = with(m.thread.spoiled, f)
		}
	}
}

// noteTouch notes that the running goroutine uses a valid loan.
func (m *machine) noteTouch(st *state, site ssa.Instruction, l *loan) {
	run := m.thread
	if run == nil {
		return
	}
	m.noteWork(st)
	e := exposure{
		loan:  l.name,
		at:    m.event(site, usedLate, run.how.doubt),
		task:  run.name,
		place: run.how.place,
		bare:  l.isBare(),
	}
	isLike := func(other exposure) bool {
		return other.loan == e.loan && other.task == e.task && other.bare == e.bare && other.at.doubt == e.at.doubt
	}
	if !slices.ContainsFunc(st.exposures, isLike) {
		st.exposures = with(st.exposures, e)
		m.publish(st)
	}
}

// noteAccess notes that the running goroutine reads a t from an object. A nil t may be anything.
func (m *machine) noteAccess(st *state, n *name, t types.Type) {
	if m.thread == nil {
		return
	}
	m.thread.touched = with(m.thread.touched, n)
	if t == nil || mayLeadToLoan(t) {
		m.noteWork(st)
	}
}

// isConcurrent reports whether another goroutine may write to an object between two of this one's steps.
func (m *machine) isConcurrent(st *state, n *name) bool {
	if m.thread != nil && m.thread.again && !n.stack.within(m.thread.root(m)) {
		return true
	}
	return slices.ContainsFunc(st.tasks, func(t task) bool { return slices.Contains(t.touched, n) })
}

// noteStore runs the goroutines that use an object again, if a store has added to what it may hold.
func (m *machine) noteStore(st *state, n *name, grown bool) {
	if run := m.thread; run != nil && !n.stack.within(run.root(m)) {
		run.touched = with(run.touched, n)
		m.publish(st)
	}
	if grown {
		m.rerunUsers(st, n)
	}
}

// rerunUsers runs the goroutines that use any of the objects again.
func (m *machine) rerunUsers(st *state, objects ...*name) {
	uses := func(t task) bool { return len(intersection(objects, t.touched)) > 0 }
	for _, t := range st.tasks {
		if uses(t) && !m.thread.isRunning(t.name) {
			m.runTask(st, t, true)
		}
	}
	// A goroutine that was set aside to run this one again may have read them already.
	for run := m.thread; run != nil && run.again; run = run.starter {
		if run.starter != nil && uses(run.starter.task) {
			run.starter.outdated = true
		}
	}
}

// noteReceive notes that the running goroutine receives from a stream that lends, and returns a doubt about the effect.
func (m *machine) noteReceive(st *state, site ssa.Instruction) (doubt string) {
	if slices.ContainsFunc(st.tasks, func(t task) bool { return t.receives }) {
		m.reportUnclear(m.event(site, "received", "another goroutine may be receiving at the same time"))
	}
	run := m.thread
	if run == nil {
		return ""
	}
	m.noteWork(st)
	run.receives = true
	if run.again {
		doubt = sharedMemory
	}
	return cmp.Or(doubt, run.how.doubt)
}
