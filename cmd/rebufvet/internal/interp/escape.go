package interp

import (
	"cmp"
	"go/types"
	"slices"
	"strings"

	"golang.org/x/tools/go/ssa"

	"github.com/rebuf/rebuf/cmd/rebufvet/internal/program"
)

// A value escapes when code outside the run can reach it: it is stored in shared memory, sent on a shared channel,
// or given to a function that is not followed. That is no fault yet, since the scope may be abandoned afterwards.
// It is recorded as an exposure, and is reported if the loan then expires.

// An exposure is a way in which other code may use a loan at any later time.
type exposure struct {
	loan *name
	at   *event
	task *name // the goroutine that uses it, or nil if it is in shared memory
	// place is the field or variable that leads to it, if that is known.
	place *types.Var
	// bare means that no Loan or Buffer kept it valid.
	bare bool
}

// escape makes all that v leads to reachable by code outside the run.
func (m *machine) escape(st *state, site ssa.Instruction, v *value, how share) {
	// A closure may use little of what it captures, so it is run to see.
	found := m.reach(st, v, func(r ref) bool { return r.is(closure) && m.reach(st, refer(r), nil).matters() })
	m.noteSharedScopes(st, site, v, found)
	var changed []*name
	for _, r := range found.objects {
		o := st.heap[r.name]
		if o.lacks(share{path: r.path}) {
			changed = with(changed, r.name)
		}
		o.shares = with(o.shares, share{path: r.path, place: how.place, doubt: how.doubt})
		st.heap[r.name] = o
	}
	if found.matters() {
		m.expose(st, found, m.event(site, cmp.Or(how.reason, describeEscape(site, how.place)), how.doubt), how.place)
	}
	for _, r := range found.stopped {
		m.spawnCallback(st, site, r, how)
	}
	// Other code may now write to them, which the goroutines that read them have to see.
	m.rerunUsers(st, changed...)
	if found.hasAny() {
		m.publish(st)
	}
}

// lacks reports whether the part that s is about is not shared yet.
func (o object) lacks(s share) bool {
	return !slices.ContainsFunc(o.shares, func(other share) bool { return strings.HasPrefix(s.path, other.path) })
}

func isSend(site ssa.Instruction) bool {
	switch site.(type) {
	case *ssa.Send, *ssa.Select:
		return true
	}
	return false
}

func describeEscape(site ssa.Instruction, place *types.Var) string {
	verb := "stored in "
	if isSend(site) {
		verb = "sent to "
	}
	_, isCall := site.(ssa.CallInstruction)
	switch {
	case place == nil && isCall:
		return "passed on"
	case place == nil:
		return verb + "shared memory"
	case place.IsField():
		return verb + "the field " + place.Name()
	}
	return verb + "the variable " + place.Name()
}

// expose records an exposure of each loan that was found, unless its Loan or Buffer goes with it.
func (m *machine) expose(st *state, found *reach, at *event, place *types.Var) {
	m.effects++
	if found.receives {
		m.reportUnclear(m.doubted(at, "other code may receive from the stream, or run the handler"))
	}
	for _, r := range found.lent {
		l := st.loan(r.name)
		e := exposure{loan: r.name, at: at, place: place}
		switch {
		case r.expiry != nil:
			m.reportExposure(e, r.expiry)
		case slices.ContainsFunc(found.handles, l.isHeldBy):
			m.noteHandOver(l)
			// A channel gives it to one receiver. Memory may show it to others, while one releases it.
			if l.kept && !isSend(at.site) {
				m.reportUnclear(m.doubted(at, "its Loan is in shared memory, and may be released while it is in use"))
			}
		default:
			e.bare = l.isBare()
			st.exposures = with(st.exposures, e)
		}
	}
	for _, handle := range found.handles {
		m.loosen(st, at.site, handle.name)
	}
}

// withdraw notes that a shared place has been cleared or overwritten. Whatever it held may
// have been copied from there meanwhile, so that is a doubt and no proof.
func (m *machine) withdraw(st *state, address *value) {
	for _, r := range address.refs {
		place := program.PlaceOf(r.origin)
		if r.isForeign() && place != nil {
			const doubt = "it is removed again, but another goroutine may have taken it meanwhile"
			m.doubtExposures(st, doubt, func(e exposure) bool {
				return e.place == place
			})
		}
	}
}

func (m *machine) doubtExposures(st *state, doubt string, match func(exposure) bool) {
	st.exposures = mapped(st.exposures, func(e exposure) exposure {
		if match(e) {
			e.at = m.doubted(e.at, doubt)
		}
		return e
	})
}
