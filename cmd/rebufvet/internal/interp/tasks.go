package interp

import (
	"maps"
	"slices"

	"golang.org/x/tools/go/ssa"
)

// This file runs goroutines. A goroutine is run to its end at the point where it is started. Its starter then goes
// on with a state that covers every point of that run, since the goroutine may be at any of them. The goroutine
// stays in the state as a task until a wait proves that it has finished.

// A task is a goroutine that may still be running.
type task struct {
	name     *name
	operands *value  // its function, then its arguments
	touched  []*name // the objects that it reads or writes
	// signals are those that prove that it has finished with borrowed memory.
	signals  []fact
	receives bool // from a stream that lends
}

func (j *joiner) tasks(a, b task) task {
	a.operands = j.values(a.operands, b.operands)
	a.touched = changed(j, a.touched, union(a.touched, b.touched))
	a.signals = changed(j, a.signals, intersection(a.signals, b.signals))
	a.receives = j.either(a.receives, b.receives)
	return a
}

// A thread is a task while it is being run. The entry's own goroutine is the nil thread.
type thread struct {
	task
	launch
	starter *thread
	depth   int    // how many frames are its starter's
	before  []loan // those that its starter had
	again   bool   // it has been run before
	// seen is the join of its states at each point where it did something that others can see.
	seen *state

	spoiled  []fact           // the signals that it gives before it has finished, or more than once
	running  map[fact][]*name // the tasks that may be running when it gives each signal
	released []*name          // the handles that it releases
	waits    bool
	outdated bool // another goroutine has changed something that it read
}

// A launch says how a goroutine was started.
type launch struct {
	signal *fact // that it gives by returning
	// how is set for a callback that other code may run: where that code keeps it.
	how share
	// repeats means that it may be run any number of times. A second close or Done would panic, but not a second send.
	repeats bool
}

func (t *thread) id() *name {
	if t == nil {
		return nil
	}
	return t.name
}

// isRunning reports whether n is t, or a goroutine that started t.
func (t *thread) isRunning(n *name) bool {
	return t != nil && (t.name == n || t.starter.isRunning(n))
}

// inherited reports whether a loan was made before the running goroutine started.
func (t *thread) inherited(n *name) bool {
	return t != nil && slices.ContainsFunc(t.before, func(l loan) bool { return l.name == n })
}

// spawn starts a goroutine that runs body, with c's arguments.
func (m *machine) spawn(st *state, c *call, l launch, body behaviour) {
	signature := c.signature
	n := m.name(identity{site: c.site, role: goroutine, index: c.index}, func(n *name) {
		n.run = func(m *machine, st *state, c *call) []*state {
			c.signature = signature
			return body(m, st, c)
		}
	})
	if m.thread.isRunning(n) {
		return
	}
	m.noteWork(st)
	m.effects++
	m.launches[n], m.launches[n.older] = l, l
	if slices.ContainsFunc(st.tasks, func(t task) bool { return t.name == n }) {
		st.age(n)
	}
	m.runTask(st, task{name: n, operands: tuple(c.args...)}, false)
}

// spawnCallback runs a closure that other code may call at any time.
func (m *machine) spawnCallback(st *state, site ssa.Instruction, callback ref, how share) {
	callback.dynamic = nil
	signature := callback.name.fn.Signature
	c := &call{site: site, signature: signature, args: []*value{refer(callback)}, index: int(callback.name.number)}
	for parameter := range signature.Params().Variables() {
		c.args = append(c.args, m.unknown(parameter.Type(), unseenRef))
	}
	m.spawn(st, c, launch{how: how, repeats: true}, func(m *machine, st *state, c *call) []*state {
		ends := callFirst(m, st, c)
		for _, end := range ends {
			m.escape(end, c.site, end.result, how)
		}
		return ends
	})
}

// maxReruns bounds how often goroutines that feed each other are run in turn.
const maxReruns = 8

// runTask runs a goroutine from st, and leaves st as its starter may find it at any later time.
func (m *machine) runTask(st *state, t task, again bool) {
	for range maxReruns {
		run := m.runThread(st, t, again)
		before := maps.Clone(st.heap)
		m.adoptEffects(st, run)
		// Other code may write to what it has shared, in time for its earlier reads.
		run.outdated = run.outdated || slices.ContainsFunc(run.touched, func(n *name) bool {
			return before[n].content != nil && slices.ContainsFunc(st.heap[n].shares, before[n].lacks)
		})
		// If a run has added nothing to the heap, the next would only repeat it.
		if !run.outdated || again && isSameHeap(before, st.heap) || m.steps < 0 {
			return
		}
		again = true
	}
	m.reportUnclear(m.event(t.name.site, "started", "goroutines pass values to each other in a cycle"))
}

const sharedMemory = "goroutines share it, and their order is not known"

// runThread runs a goroutine once, on a copy of st, and returns what it did.
func (m *machine) runThread(st *state, t task, again bool) *thread {
	st.tasks = without(st.tasks, func(other task) bool { return other.name == t.name })
	st.may = without(st.may, func(f fact) bool { return f.thread == t.name && f.isSignal() })
	run := &thread{
		task: task{name: t.name, operands: t.operands}, launch: m.launches[t.name], starter: m.thread,
		depth: len(st.frames), before: st.loans, again: again, running: map[fact][]*name{},
	}
	start := st.clone()
	start.panicking = nil
	start.pushFrame(t.operands)
	if again {
		// It may have finished with these before they expired. If not, it has been reported.
		start.mapRefs(m.doubtExpired(nil, sharedMemory))
	}
	stack, calls, panics := m.stack, m.active, len(m.unwinding)
	m.thread, m.stack = run, t.name.stack
	if again {
		m.active = nil
	}
	for _, end := range t.name.run(m, start, &call{site: t.name.site, args: start.top().pinned.parts}) {
		if run.signal != nil {
			m.signal(end, *run.signal)
		}
		m.publish(end)
	}
	m.thread, m.stack, m.active = run.starter, stack, calls
	m.unwinding = m.unwinding[:panics] // a goroutine's panic is not its starter's
	return run
}

// doubtExpired returns a change that puts expiries in doubt: all of them, or those at or below one call.
func (m *machine) doubtExpired(within *stack, doubt string) func(ref) ref {
	return func(r ref) ref {
		if r.expiry != nil && r.expiry.stack.within(within) {
			r.expiry = m.doubted(r.expiry, doubt)
		}
		return r
	}
}

// adoptEffects joins what a goroutine may have done into its starter's state.
func (m *machine) adoptEffects(st *state, run *thread) {
	run.signals = without(run.signals, func(f fact) bool { return run.repeats && f.kind == sent || slices.Contains(run.spoiled, f) })
	if run.seen != nil {
		if run.waits || run.again {
			run.seen.mapRefs(m.doubtExpired(run.root(m), sharedMemory))
		}
		run.seen.tasks = without(run.seen.tasks, func(t task) bool { return st.task(t.name) != nil })
		run.seen.result, run.seen.must = st.result, st.must
		st.absorb(run.seen)
		st.ownTop()
	}
	// A goroutine that it waits for before a signal has finished by then too.
	st.tasks = slices.Clone(st.tasks)
	for i, other := range st.tasks {
		for _, signal := range run.signals {
			if !slices.Contains(run.running[signal], other.name) {
				st.tasks[i].signals = with(st.tasks[i].signals, signal)
			}
		}
	}
	m.adoptReleases(st, run)
	for _, n := range run.touched {
		if _, exists := st.heap[n.older]; exists {
			run.touched = with(run.touched, n.older)
		}
	}
	run.touched = without(run.touched, func(n *name) bool { return st.heap[n].content == nil })
	st.tasks = append(slices.Clip(st.tasks), run.task)
	m.publish(st)
}

// adoptReleases hands a goroutine the handles that it releases. What it did while it had them was safe.
func (m *machine) adoptReleases(st *state, run *thread) {
	for _, l := range run.before {
		for _, handle := range intersection(l.holders, run.released) {
			st.exposures = without(st.exposures, func(e exposure) bool {
				return e.loan == l.name && e.task == run.name && !e.bare
			})
			if current := st.loan(l.name); current != nil {
				current.holders = with(current.holders, handle)
				st.setLoan(current)
				m.loosen(st, run.name.site, handle)
			}
		}
	}
}

func (st *state) task(n *name) *task {
	for _, t := range st.tasks {
		if t.name == n {
			return &t
		}
	}
	return nil
}

// root returns the stack of the goroutine's function.
func (t *thread) root(m *machine) *stack { return intern(m.stacks, stack{t.name.site, t.name.stack}) }
