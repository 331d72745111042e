package scope

import (
	"slices"
	"sync/atomic"

	"github.com/rebuf/rebuf/internal/address"
	"github.com/rebuf/rebuf/internal/block"
	"github.com/rebuf/rebuf/internal/table"
)

// A Loan has references of its own to a message's lots, which are therefore recycled
// only when both the Loan and the scope have let go. A nil Loan is empty.
type Loan struct {
	released atomic.Bool
	watch    block.Claim // nil unless a watcher follows the Loan
	shares   []share     // they belong to whoever sets released
}

// A share is a Loan's reference to a lot, and what it needs to notice a later claim on that.
type share struct {
	lot          *lot
	claims       *claims
	claimsBefore uint32
}

// A finding is what holdings know of a message. Later ones override earlier ones.
type finding uint8

const (
	unknown finding = iota
	// known means that the Loan now has all of the message's memory.
	known
	// forgotten means that the collector took the record of a message at this address.
	// It is most likely the same one, but the address could have been reused.
	forgotten
	// arriving means that the message is still being received, and its memory is yet
	// to come.
	arriving
)

// Keep returns a Loan of what s, or a scope around it, lent to a received message. If
// it cannot tell what that is, it leaves whatever it may be to the collector.
func (s *Scope) Keep(message any) *Loan {
	if s.absent() || address.OfObject(message) == 0 {
		return nil
	}
	// The message's own struct may come from NewIn, and no entry says which arena that was.
	table.ArenaAt(address.OfObject(message)).Abandon()
	loan, found := new(Loan), unknown
	for around := s; around != nil; around = around.parent {
		if watcher := around.heap.FullWatcher(); watcher != nil && loan.watch == nil {
			loan.watch = watcher.Loan()
		}
		if around.parent == nil || around.parent.held != around.held { // a Call's scopes share theirs
			found = max(found, around.held.share(address.Identify(message), loan))
		}
	}
	switch found {
	case unknown, arriving:
		s.Abandon(Requested)
	case forgotten: // a long stream can go on recycling
		s.claim(func(h *holdings) {
			h.abandonMemory()
			h.prune() // or the next call would go through the same entries again
		})
	case known:
	}
	return loan
}

// share gives loan a reference to all that h has for message.
func (h *holdings) share(message address.Identity, loan *Loan) (found finding) {
	h.mu.Lock()
	defer h.mu.Unlock()
	matches := h.entriesOf(message)
	if slices.ContainsFunc(matches, func(e *entry) bool { return e.awaited == message }) {
		return arriving
	}
	for _, e := range matches {
		l := e.lot()
		if l == nil {
			found = forgotten
			continue
		}
		found = max(found, known)
		if !e.leftOver && !l.memory.Empty() {
			h.lend(e, l, loan)
		}
	}
	return found
}

// lend shares l, which e holds, with loan. The caller holds the lock.
func (h *holdings) lend(e *entry, l *lot, loan *Loan) {
	counts := h.claimCounts()
	loan.shares = append(loan.shares, share{l, counts, counts.all.Load() + h.claimsAtStart})
	l.refs.Add(1)
	// The stream lets go at its next message, and the Loan perhaps as the handler returns. So a
	// response needs a reference of its own.
	if !l.kept && e.response == scopedResponse && h.lending() {
		l.refs.Add(1)
		h.adopt(l)
	} else if !l.kept && e.response != noResponse {
		l.memory.Abandon()
	}
	l.kept = true
	e.releaseIfKept()
}

// Release ends the Loan. A second Release panics.
func (l *Loan) Release() {
	if l == nil {
		return
	}
	if l.released.Swap(true) {
		message := "rebuf: Release of a Loan that was already released"
		if l.watch != nil {
			message += l.watch.Stale("Release")
		}
		panic(message)
	}
	if l.watch != nil {
		l.watch.Close()
	}
	for _, s := range l.shares {
		if s.claims.all.Load()+s.claims.outer.sumDirect() != s.claimsBefore {
			s.lot.claimed.Store(true)
		}
		s.lot.release(false)
	}
	l.shares = nil
}
