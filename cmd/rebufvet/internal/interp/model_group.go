package interp

import (
	"go/types"
	"maps"
	"slices"

	"github.com/rebuf/rebuf/cmd/rebufvet/internal/program"
)

// This file has the models of sync.WaitGroup and errgroup.Group.

func addToGroup(m *machine, st *state, c *call) []*state {
	m.read(st, c.site, c.args[0])
	for _, r := range c.args[0].refs {
		if r.kind == objectRef {
			st.may = with(st.may, fact{kind: counted, name: r.name, path: r.path, thread: m.thread.id()})
		}
	}
	return m.returns(st)
}

func doneWithGroup(m *machine, st *state, c *call) []*state {
	m.read(st, c.site, c.args[0])
	m.signalOn(st, c.args[0], finished)
	return m.returns(st)
}

func goInGroup(m *machine, st *state, c *call) []*state {
	m.read(st, c.site, c.args[0])
	var l launch
	if group, single := c.args[0].only(); single && group.kind == objectRef {
		l.signal = &fact{kind: finished, name: group.name, path: group.path}
	}
	step, hasError := fieldNamed(c.signature.Recv().Type(), "err")
	if !hasError {
		m.start(st, c.callback(1), l, callFirst)
		return returnAnything(m, st, c)
	}
	// The group is an operand of the goroutine, so that it is still known when the goroutine is run again.
	m.start(st, c.callback(1).with(c.args[1], c.args[0]), l, func(m *machine, st *state, inner *call) []*state {
		return pin(st, tuple(inner.args[1]), func(st *state) []*state {
			ends := callFirst(m, st, inner.with(inner.args[0]))
			for _, end := range ends {
				m.recordError(end, c, end.pinned(0), step)
			}
			return ends
		})
	})
	return returnAnything(m, st, c)
}

// fieldNamed returns the path to a field of a struct. Of the groups, only an errgroup has an err or a cancel.
func fieldNamed(t types.Type, name string) (step string, exists bool) {
	fields := program.Deref(t).Underlying().(*types.Struct)
	for i := range fields.NumFields() {
		if fields.Field(i).Name() == name {
			return fieldStep(i), true
		}
	}
	return "", false
}

// recordError puts the error that a goroutine has returned in its errgroup, for Wait to return.
func (m *machine) recordError(st *state, c *call, group *value, step string) {
	err := st.result
	if !m.reach(st, err, nil).hasAny() {
		return
	}
	r, single := group.only()
	o, isLocal := st.heap[r.name]
	if !single || !isLocal || r.kind != objectRef || r.is(wrapper) || len(o.shares) > 0 {
		m.doubtError(st, c, err, "the error goes to a group that other code may wait for")
		return
	}
	cancel, _ := fieldNamed(c.signature.Recv().Type(), "cancel")
	if !o.content.at(r.path + cancel).isNil() {
		m.doubtError(st, c, err, "the error becomes the cause of the group's context, which is not followed")
	}
	// A store would have the group's other goroutines run again, though only one that waits reads the error.
	o.content = o.content.withPart([]rune(r.path+step), join(o.content.at(r.path+step), err))
	st.heap[r.name] = o
	for _, t := range st.tasks {
		signal := m.launches[t.name].signal
		isMember := signal != nil && signal.name == r.name && signal.path == r.path
		if !isMember && slices.Contains(t.touched, r.name) {
			m.doubtError(st, c, err, "the error goes to a group that another goroutine may wait for")
		}
	}
}

func waitForGroup(m *machine, st *state, c *call) []*state {
	m.read(st, c.site, c.args[0])
	m.waitForGroup(st, c.args[0])
	step, hasError := fieldNamed(c.signature.Recv().Type(), "err")
	if !hasError {
		return returnAnything(m, st, c)
	}
	recorded := without(m.load(st, c.site, inside(c.args[0], step), errorType).refs, ref.isUntracked)
	return m.returns(st, join(m.unknown(errorType, plainRef), refer(recorded...)))
}

func groupWithContext(m *machine, st *state, c *call) []*state {
	t := program.Deref(c.signature.Results().At(0).Type())
	cancel, _ := fieldNamed(t, "cancel")
	group := m.newVariable(st, c.site, t, m.zero(t).withPart([]rune(cancel), private))
	return m.returns(st, group, m.derived(st, c, c.args[0]))
}

// isSameHeap reports whether a heap that can only have grown is still as it was. Goroutines
// that each add a result to one list are run again until it is.
func isSameHeap(before, after map[*name]object) bool {
	return maps.EqualFunc(before, after, func(a, b object) bool {
		return len(a.shares) == len(b.shares) && len(a.twins) == len(b.twins) && join(a.content, b.content) == a.content
	})
}
