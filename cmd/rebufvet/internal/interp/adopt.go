package interp

import (
	"go/types"
	"slices"

	"golang.org/x/tools/go/ssa"

	"github.com/rebuf/rebuf/cmd/rebufvet/internal/program"
)

// A Buffer or a Loan that is sent to other code is that code's to release. This file starts following it there, so
// that the sender and the receiver can each be checked without the other.

// adopt takes over a value that arrives from a channel or a caller. A Buffer or a Loan in it
// becomes a handle of this code's own. The message beside a Loan is taken to be what that keeps.
func (m *machine) adopt(st *state, site ssa.Instruction, index int, v *value, t types.Type) *value {
	if isHandle(t) {
		handle, _ := m.adoptHandle(st, site, index, v, t)
		return handle
	}
	fields, ok := program.Deref(t).Underlying().(*types.Struct)
	if !ok {
		return v
	}
	parts, _ := partsOf(fields)
	at := slices.IndexFunc(parts, isHandle)
	if at < 0 {
		return v
	}
	isPointer := program.Deref(t) != t
	content := v
	if isPointer {
		content = m.load(st, site, v, fields)
	}
	original := content.part(at)
	held := func(r ref) bool {
		l := st.loan(r.name)
		return l != nil && (l.loose || slices.ContainsFunc(original.refs, l.isHeldBy))
	}
	kept := keptField(parts)
	var others []ref
	if kept >= 0 {
		// What this Loan does not keep stays as it is.
		others = without(m.reach(st, content.part(kept), nil).lent, func(r ref) bool { return held(r) || isDoubted(r) })
	}
	handle, lent := m.adoptHandle(st, site, index, original, parts[at])
	content = content.withPart([]rune(fieldStep(at)), handle)
	if kept >= 0 && isLoan(parts[at]) {
		content = content.withPart([]rune(fieldStep(kept)), join(m.lentPart(parts[kept], lent), refer(others...)))
	}
	if !isPointer {
		return content
	}
	n := m.name(identity{site: site, index: index}, func(n *name) { n.typ = fields })
	pointer := m.allocate(st, n, content)
	o := st.heap[n]
	o.shares = []share{{doubt: "the sender may read it", private: true}}
	st.heap[n] = o
	return pointer
}

// adoptStored adopts a value that the user's code has loaded from an address outside the call.
func (m *machine) adoptStored(st *state, site ssa.Instruction, address, v *value, t types.Type) *value {
	isOutside := len(address.refs) > 0 && len(without(address.refs, func(r ref) bool { return r.kind == outsideRef })) == 0
	_, isPointer := t.Underlying().(*types.Pointer)
	// A pointer in a field leads to a part of the server, which the run would then only have a copy of.
	if load, ok := site.(*ssa.UnOp); ok && isPointer {
		_, isElement := load.X.(*ssa.IndexAddr)
		isOutside = isOutside && isElement
	}
	if !isOutside || !m.UsesRebuf(site.Parent()) {
		return v
	}
	return m.adopt(st, site, 0, v, t)
}

func isDoubted(r ref) bool { return r.expiry != nil && r.expiry.doubt != "" }

// keptField returns the index of a struct's one message, or else of its one byte slice, or -1.
func keptField(fields []types.Type) int {
	for _, matches := range []func(types.Type) bool{program.IsMessage, isBytes} {
		i := slices.IndexFunc(fields, matches)
		if i >= 0 && !slices.ContainsFunc(fields[i+1:], matches) {
			return i
		}
	}
	return -1
}

func (m *machine) adoptHandle(st *state, site ssa.Instruction, index int, original *value, t types.Type) (*value, ref) {
	for _, r := range original.refs {
		if r.kind == handleRef {
			for _, l := range st.heldBy(r.name) {
				m.noteHandOver(l)
				st.exposures = without(st.exposures, func(e exposure) bool {
					return e.loan == l.name && m.thread.isRunning(e.task)
				})
			}
			m.letGo(st, site, r.name)
		}
	}
	handleRole, loanRole := bufferHandle, bufferLoan
	if isLoan(t) {
		handleRole, loanRole = loanHandle, adoptedLoan
	}
	handle := m.newHandle(st, identity{site: site, role: handleRole, index: index})
	n := m.name(identity{site: site, role: loanRole, index: index}, func(n *name) { n.whole = m.lendsWhole })
	return refer(handle), m.lend(st, n, handle.name, nil)
}

// noteHandOver notes that a kept message leaves with its Loan, for code that is checked by itself.
func (m *machine) noteHandOver(l *loan) {
	m.result.HandsOver = m.result.HandsOver || l.kept
}
