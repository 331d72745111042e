package rebuftest

import (
	"bytes"
	"container/list"

	"github.com/rebuf/rebuf/internal/block"
	"github.com/rebuf/rebuf/internal/check"
	"github.com/rebuf/rebuf/internal/check/trap"
)

// poison fills released bytes wherever they can be read.
const poison = 0xDB

// A region is the memory of one allocation, and the Watch of its block. It is
// never reused, and is ordinary Go memory outside a ward, so whatever the program
// may still use lasts for as long as it does.
type region struct {
	checker *checker
	data    []byte
	trap    *trap.Trap // nil if the checker has no traps

	// The custody's lock guards the rest.
	history check.History
	rule    trap.Kind     // 0 while the program may do as it likes
	place   *list.Element // in the rule's ward, or nil
	trapped bool          // if not, a breach of the rule is found afterwards
	sum     uint64        // of frozen bytes that are not trapped
	annex   func() bool   // says whether a whole message's structs are as they expired; may be nil
}

func newRegion(c *checker, n int) *region {
	r := &region{checker: c, history: check.History{Size: n, Allocated: check.Here()}}
	if c.traps {
		r.data, r.trap = trap.New(n)
	} else {
		r.data = make([]byte, n)
	}
	return r
}

func (r *region) Claim() block.Claim { return newClaim(r.checker, "Buffer") }

func (r *region) Annex(intact func() bool) {
	custody.Lock()
	defer custody.Unlock()
	r.annex = intact
}

func (r *region) Freeze() {
	custody.Lock()
	defer custody.Unlock()
	if !r.checker.dismissed {
		r.history.Frozen = check.Here()
		r.enforce(trap.Frozen, &custody.frozen)
	}
}

func (r *region) Release(method string, _ bool) {
	custody.Lock()
	defer custody.Unlock()
	r.history.NoteRelease(method)
}

func (r *region) End(abandoned bool) {
	custody.Lock()
	defer custody.Unlock()
	if r.checker.dismissed {
		return
	}
	r.checker.coverage.noteEnd(r.history.Method, !abandoned)
	r.verify()
	custody.frozen.remove(r)
	if abandoned {
		r.lift()
	} else {
		r.enforce(trap.Released, &custody.quarantine)
	}
}

// enforce puts r under a rule, with a trap if one can be set.
func (r *region) enforce(rule trap.Kind, w *ward) {
	w.admit(r)
	r.rule = rule
	if r.trapped = r.trap != nil; !r.trapped || r.trap.Set(rule, r.checker.test, &r.history) != nil {
		r.mark()
	}
}

// discharge is the last step in a ward. A frozen region is verified again if its
// End comes, and a released one is left poisoned for a reader who is later still.
func (r *region) discharge() {
	if r.rule == trap.Released && r.annex != nil && !r.annex() {
		r.checker.fail(r.history.AfterRelease("write to a message with") + r.history.Sections())
	}
	if r.trapped {
		r.mark()
	} else {
		r.verify()
	}
}

// mark does without the trap, by preparing the bytes for verify.
func (r *region) mark() {
	if !r.lift() {
		return
	}
	r.trapped = false
	if r.rule == trap.Frozen {
		r.sum = check.Sum(r.data)
		return
	}
	for filled := copy(r.data, []byte{poison}); filled < len(r.data); {
		filled += copy(r.data[filled:], r.data[:filled])
	}
}

// lift reports whether the bytes are now free of protection.
func (r *region) lift() bool { return r.trap == nil || r.trap.Lift() == nil }

// verify fails the test if there was a write that no trap was there to catch.
func (r *region) verify() {
	switch {
	case r.trapped:
	case r.rule == trap.Frozen && check.Sum(r.data) != r.sum:
		r.checker.fail(r.history.WriteAfterFreeze() + r.history.Sections())
	case r.rule == trap.Released && bytes.Count(r.data, []byte{poison}) != len(r.data):
		r.checker.fail(r.history.AfterRelease("write to") + r.history.Sections())
	}
}
