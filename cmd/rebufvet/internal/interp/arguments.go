package interp

import (
	"go/types"
	"slices"
	"strings"
)

// This file has what a library's function may do to the contents of its arguments.

func (m *machine) readArguments(st *state, c *call) *reach {
	found := m.reach(st, st.top().pinned, m.isCalledBack)
	m.readReach(st, c.site, found)
	if found.receives {
		m.reportUnclear(m.event(c.site, "passed on", "a contract cannot say whether the function receives from the stream"))
	}
	// It may have decoded or written into them.
	var changed []*name
	for _, r := range found.objects {
		o := st.heap[r.name]
		before := o.content.at(r.path)
		if after := overwritten(withAnyTypes(o.content, r.name.typ).at(r.path)); join(before, after) != before {
			o.content = o.content.withPart([]rune(r.path), after)
			st.heap[r.name], changed = o, with(changed, r.name)
		}
	}
	m.rerunUsers(st, changed...)
	return found
}

// withAnyTypes returns v, which is a t, as a decoder may have left it: each empty interface and each oneof may hold a
// value of another type. A nil t is not known.
func withAnyTypes(v *value, t types.Type) *value {
	if t == nil {
		return v
	}
	changed := v
	eachPart(v, t, "", func(part *value, t types.Type, path string) bool {
		if methods, ok := t.Underlying().(*types.Interface); ok && (methods.Empty() || isOneof(methods)) {
			changed = changed.withPart([]rune(path), join(part, refer(ref{kind: unseenRef})))
		}
		return true
	})
	return changed
}

// isOneof reports whether an interface looks like those that are generated for oneofs.
func isOneof(t *types.Interface) bool {
	return slices.ContainsFunc(slices.Collect(t.Methods()), func(method *types.Func) bool {
		return strings.HasPrefix(method.Name(), "is")
	})
}

// overwritten returns v as a decoder or a writer may have left it: a list may no longer be empty, and a pointer may be nil.
func overwritten(v *value) *value {
	changed := &value{}
	for _, r := range v.refs {
		if r.empty && r.expiry == nil {
			changed.refs = with(changed.refs, notEmpty(r))
		}
		if r.dynamic == nil && (r.is(variable) || r.kind == plainRef && r.present) {
			changed.refs = with(changed.refs, ref{kind: nilRef})
		}
	}
	for _, part := range v.parts {
		changed.parts = append(changed.parts, overwritten(part))
	}
	return join(v.forgetConstants(), changed)
}
