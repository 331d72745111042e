package interp

import (
	"go/constant"
	"go/types"
	"slices"

	"golang.org/x/tools/go/ssa"
)

// This file works out when a goroutine has finished. A goroutine gives a signal by sending, closing a channel or
// calling Done. The signal proves that it has finished if it uses no borrowed memory afterwards. Any other wait
// may still be for that goroutine, so it turns the goroutine's faults into doubts.

// signal notes that the running goroutine sends on a channel, closes it, or calls a WaitGroup's Done.
func (m *machine) signal(st *state, f fact) {
	f.thread = m.thread.id()
	if run := m.thread; run != nil {
		if slices.Contains(st.may, f) {
			run.spoiled = with(run.spoiled, f)
		}
		run.touched = with(run.touched, f.name)
		run.signals = with(run.signals, f)
		for _, t := range st.tasks {
			run.running[f] = with(run.running[f], t.name)
		}
	}
	st.may = with(st.may, f)
	m.publish(st)
}

// signalOn gives a signal on each local channel or WaitGroup that v may be.
func (m *machine) signalOn(st *state, v *value, kind factKind) {
	_, single := v.only()
	for _, r := range v.refs {
		if r.kind != objectRef {
			continue
		}
		f := fact{kind: kind, name: r.name, path: r.path}
		m.signal(st, f)
		isCounted := kind != finished || m.wasCounted(st, r, m.thread.id())
		if m.thread != nil && (!single || !isCounted) {
			f.thread = m.thread.name
			m.thread.spoiled = with(m.thread.spoiled, f)
		}
	}
}

// wasCounted reports whether a WaitGroup had an Add from a goroutine other than the given one.
func (m *machine) wasCounted(st *state, group ref, but *name) bool {
	return slices.ContainsFunc(st.may, func(f fact) bool {
		return f.kind == counted && f.name == group.name && f.path == group.path && f.thread != but
	})
}

// finish drops the tasks for which done is true, since they are known to use borrowed memory no more.
func (m *machine) finish(st *state, done func(task) bool) {
	for _, t := range st.tasks {
		if !done(t) {
			continue
		}
		st.exposures = without(st.exposures, func(e exposure) bool { return e.task == t.name })
		st.may = without(st.may, func(f fact) bool { return f.kind == sent && f.thread == t.name })
	}
	st.tasks = without(st.tasks, done)
}

const unprovenWait = "there is a wait in between, which could not be shown to be for this"

// wait notes that the running goroutine blocks on a channel, a WaitGroup or the like. That may
// be for whoever else can reach it, so it puts what they do in doubt.
func (m *machine) wait(st *state, on *value) {
	for _, r := range on.refs {
		isLocal := r.kind == objectRef
		if !isLocal && r.kind != outsideRef {
			continue
		}
		if m.thread != nil {
			m.thread.waits = true
		}
		isShared := !isLocal || len(st.heap[r.name].shares) > 0
		involved := slices.ContainsFunc(st.tasks, func(t task) bool { return slices.Contains(t.touched, r.name) })
		m.doubtExposures(st, unprovenWait, func(e exposure) bool { return isShared || involved && e.task != nil })
	}
}

// waitForGroup is the Wait of a WaitGroup or an errgroup.
func (m *machine) waitForGroup(st *state, group *value) {
	if r, single := group.only(); single && r.kind == objectRef && !r.name.isOld() {
		exposures := len(st.exposures)
		m.finish(st, func(t task) bool {
			return slices.ContainsFunc(t.signals, func(f fact) bool {
				return f.kind == finished && f.name == r.name && f.path == r.path
			})
		})
		if len(st.exposures) < exposures && m.wasCounted(st, r, &name{}) {
			m.result.assume("a WaitGroup's Adds count each goroutine that calls its Done")
		}
	}
	m.wait(st, group.mapRefs(asOutside))
}

// asOutside takes unseen memory to be shared.
func asOutside(r ref) ref {
	if r.kind == unseenRef {
		r.kind = outsideRef
	}
	return r
}

// hear notes that a receive has ended because of one of the given signals.
func (m *machine) hear(st *state, channel *value, kinds ...factKind) {
	r, single := channel.only()
	if single && r.kind == doneRef {
		st.must = with(st.must, fact{kind: canceled, name: r.name, path: r.path})
	}
	if single && r.kind == objectRef && !r.name.isOld() && len(st.heap[r.name].shares) == 0 {
		// Any of these signals could have ended the receive, so all of them must prove that a task has finished.
		heard := without(st.may, func(f fact) bool { return f.name != r.name || !slices.Contains(kinds, f.kind) })
		m.finish(st, func(t task) bool {
			return len(heard) > 0 && len(intersection(heard, t.signals)) == len(heard) &&
				!slices.ContainsFunc(heard, func(f fact) bool { return f.thread.isOld() })
		})
	}
	m.wait(st, channel)
}

func (m *machine) send(st *state, site ssa.Instruction, channel, v *value) {
	if !m.reach(st, v, nil).matters() {
		m.wait(st, refer(without(channel.refs, ref.isForeign)...)) // as on a semaphore
	}
	m.store(st, site, elements(channel), v)
	m.signalOn(st, channel, sent)
}

// receiveFrom returns the states after a receive, each with the value and whether there was one as its result.
func (m *machine) receiveFrom(st *state, site ssa.Instruction, channel *value, t types.Type, commaOK bool) []*state {
	var ends []*state
	kinds := []factKind{sent, closed}
	if commaOK {
		kinds = kinds[:1]
		end := st.clone()
		m.hear(end, channel, closed)
		ends = m.returns(end, m.zero(t), no)
	}
	received := m.load(st, site, elements(channel), t)
	m.noteGathering(st, site, channel)
	m.hear(st, channel, kinds...)
	return append(ends, m.returns(st, m.adopt(st, site, 0, received, t), yes)...)
}

// noteGathering notes the goroutines that a loop waits for, and that a loop started. The two
// probably take as many turns, though the run also follows the path on which the second takes none.
func (m *machine) noteGathering(st *state, site ssa.Instruction, channel *value) {
	for _, t := range st.tasks {
		isSender := slices.ContainsFunc(channel.refs, func(r ref) bool { return slices.Contains(t.touched, r.name) })
		if isSender && isInLoop(site) && (t.name.isOld() || isInLoop(t.name.site)) {
			m.gathered = union(m.gathered, []*name{t.name, t.name.older})
		}
	}
}

// selectCase runs a select statement, with one state or more for each case.
func (m *machine) selectCase(st *state, instr *ssa.Select) []*state {
	var ends []*state
	results := m.zero(instr.Type())
	choose := func(i int) *value {
		return results.withPart([]rune(fieldStep(0)), &value{known: constant.MakeInt64(int64(i))})
	}
	received := 2 // the index in the results of the next case's value
	for i, c := range instr.States {
		branch := st.clone()
		if c.Dir == types.SendOnly {
			m.send(branch, instr, m.eval(branch, c.Chan), m.eval(branch, c.Send))
			ends = append(ends, m.returns(branch, choose(i))...)
			continue
		}
		for _, end := range m.receiveFrom(branch, instr, m.eval(branch, c.Chan), elementType(c.Chan.Type()), usesOK(instr)) {
			result := choose(i).withPart([]rune(fieldStep(1)), end.result.parts[1])
			ends = append(ends, m.returns(end, result.withPart([]rune(fieldStep(received)), end.result.parts[0]))...)
		}
		received++
	}
	if !instr.Blocking {
		ends = append(ends, m.returns(st, choose(-1))...)
	}
	return ends
}

func usesOK(instr *ssa.Select) bool {
	return slices.ContainsFunc(*instr.Referrers(), func(use ssa.Instruction) bool {
		part, ok := use.(*ssa.Extract)
		return ok && part.Index == 1
	})
}
