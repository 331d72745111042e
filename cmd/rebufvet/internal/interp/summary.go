package interp

import (
	"slices"

	"golang.org/x/tools/go/ssa"
)

// A summary is what a function did with arguments that lead to no object, if it only read them.
// Writers that wrap each other would otherwise be followed in every order.
type summary struct {
	args    *value
	running bool
	touches bool // it used a loan
	results []*value
}

// callSummarized is enter, with the work spared if an earlier call was given as much and left no trace.
func (m *machine) callSummarized(st *state, c *call, fn *ssa.Function, captured []*value) []*state {
	args := tuple(slices.Concat(c.args, captured)...)
	isSimple := func(r ref) bool {
		return r.isUntracked() || r.kind == contextRef || r.kind == lentRef && r.expiry == nil && r.name.role == messageLoan
	}
	if m.relevant[fn] || st.panicking != nil || len(without(args.flat().refs, isSimple)) > 0 {
		return m.enterOnce(st, c, fn, captured)
	}
	for _, s := range m.summaries[fn] {
		if join(s.args, args) == s.args && (!s.running || !anyLeaf(resultType(fn.Signature), mayAlias)) {
			return m.replay(st, c, s)
		}
	}
	s := &summary{
		args:    args,
		running: true,
		touches: true,
		results: []*value{m.unknown(resultType(fn.Signature), unseenRef)},
	}
	m.summaries[fn] = append(m.summaries[fn], s)
	touches, effects := m.touches, m.effects
	ends := m.enterOnce(st, c, fn, captured)
	s.running, s.touches, s.results = false, m.touches > touches, nil
	for _, end := range ends {
		s.results = append(s.results, end.result)
	}
	switch {
	case m.effects > effects || m.steps < 0:
		clear(m.summaries) // some may rest on this one's having left no trace
	case len(tuple(s.results...).namesIn()) > 0:
		m.summaries[fn] = without(m.summaries[fn], func(other *summary) bool { return other == s })
	}
	return ends
}

func (m *machine) replay(st *state, c *call, s *summary) []*state {
	if s.touches {
		m.readAll(st, c.site, s.args)
	}
	return alternatives(m, st, s.results, func(st *state, result *value) []*state { return m.returns(st, result) })
}
