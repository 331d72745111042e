package scope

import (
	"slices"
	"sync/atomic"

	"github.com/rebuf/rebuf/internal/address"
	"github.com/rebuf/rebuf/internal/block"
	"github.com/rebuf/rebuf/internal/table"
)

// A Loan has handles of its own to a message's memory, which is therefore recycled
// only when both the Loan and the scope have let go. A nil Loan is empty.
type Loan struct {
	released atomic.Bool
	watch    block.Claim // nil unless a watcher follows the Loan

	// These belong to whoever sets released.
	memory block.List
	claims claimWatch
	// source keeps the collector from taking the scope's own handles meanwhile, which
	// would leave the memory with a reference that is never released.
	source *contents
	// These two are nil unless the message is a unary request.
	request     any
	keptRequest *keptRequest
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
	table.AbandonArenaAt(address.OfObject(message))
	loan, found := new(Loan), unknown
	var watcher block.FullWatcher
	for around := s; around != nil; around = around.parent {
		if watcher == nil {
			watcher = around.heap.Watcher()
		}
		if around.parent == nil || around.parent.held != around.held { // a Call's scopes share theirs
			found = max(found, around.share(message, loan))
		}
	}
	switch found {
	case unknown, arriving:
		s.Abandon(Requested)
	case forgotten:
		s.abandonMemory() // a long stream can go on recycling
	case known:
	}
	if watcher != nil {
		loan.watch = watcher.Loan()
	}
	return loan
}

// share gives loan a handle to all that s's holdings have for message.
func (s *Scope) share(message any, loan *Loan) (found finding) {
	h, key := s.held, address.OfObject(message)
	h.mu.Lock()
	defer h.mu.Unlock()
	matches := append(h.entriesAt(ownKey(message)), h.entriesAt(sharedKey(message))...)
	if slices.ContainsFunc(matches, func(e *entry) bool { return e.awaited == key }) {
		return arriving
	}
	for _, e := range matches {
		c := e.contents()
		switch {
		case c == nil:
			found = max(found, forgotten)
		case len(c.decoded) == 0 && address.OfType(c.message) != address.OfType(message): // such as a struct that starts with it
		case c.leftOver || c.memory.Empty():
			found = max(found, known)
		default:
			found = max(found, known)
			loan.claims, loan.source = s.watchClaims(), c
			h.lend(e, c, loan)
			if s.call != nil && h == &s.call.held && e == s.call.request {
				s.call.lendRequest(message, loan)
			}
		}
	}
	return found
}

// lend shares c, which e holds, with loan. The caller holds the lock.
func (h *holdings) lend(e *entry, c *contents, loan *Loan) {
	c.memory.ShareWith(&loan.memory)
	if !c.kept && e.response != noResponse {
		// The stream lets go at its next message, and the Loan perhaps as the handler
		// returns. So the response needs handles of its own.
		var forResponse block.List
		c.memory.ShareWith(&forResponse)
		if e.response == scopedResponse && h.lending() {
			held := h.fill(h.newEntry(), nil, &forResponse, true)
			held.kept = true
		}
		forResponse.Abandon()
	}
	c.kept = true
	c.releaseIfKept()
}

// abandonMemory is Abandon for what has been lent so far. The scopes go on lending.
func (s *Scope) abandonMemory() {
	s.claim()
	for ; s != nil; s = s.parent {
		s.held.mu.Lock()
		s.held.abandonMemory()
		s.held.prune() // or the next call would go through the same entries again
		s.held.mu.Unlock()
	}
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
	if l.claims.claimed() || l.request != nil && l.keptRequest.letGo() && decideFate(l.request, recycled) == claimed {
		l.memory.Abandon()
	}
	l.memory.Release()
	l.source, l.request = nil, nil
}
