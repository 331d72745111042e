package scope

import (
	"slices"

	"github.com/rebuf/rebuf/internal/address"
)

const (
	// maxScanned is the most entries that Keep looks through one by one.
	maxScanned = 16
	// maxSharing is the most entries of one struct, which is being reused, whose memory a Loan shares.
	maxSharing = 4
)

// An entryIndex finds entries by their messages. An entry stays in it after it has moved on to
// another message, so each is checked when it is found.
type entryIndex struct {
	byMessage map[address.Identity][]*entry // nil until Keep has many messages to search
	added     int
	shared    int // how many messages have been decoded into arenas
}

// file notes that e has or awaits a message.
func (h *holdings) file(e *entry, message address.Identity) {
	x := &h.index
	if x.byMessage == nil || message == (address.Identity{}) {
		return
	}
	if known := x.byMessage[message]; len(known) == 0 || known[len(known)-1] != e {
		x.byMessage[message] = append(known, e)
		x.added++
	}
	if x.added > 4*(len(h.entries)+x.shared) { // most of it is out of date, and it is cheaper to start again
		x.byMessage = nil
	}
}

// fileAll files e under each of its messages.
func (h *holdings) fileAll(e *entry) {
	h.file(e, e.message)
	h.file(e, e.awaited)
	if l := e.lot(); l != nil && e.shared {
		for _, message := range l.messages {
			h.file(e, address.Identify(message))
		}
	}
}

// entriesOf returns those that have or await a message. On average that takes constant time.
func (h *holdings) entriesOf(message address.Identity) (found []*entry) {
	x, candidates := &h.index, h.entries
	if x.byMessage == nil && (len(h.entries) > maxScanned || x.shared > 0) {
		x.byMessage, x.added = make(map[address.Identity][]*entry, len(h.entries)), 0
		for _, e := range h.entries {
			h.fileAll(e)
		}
	}
	if x.byMessage != nil {
		candidates = x.byMessage[message]
	}
	for _, e := range slices.Backward(candidates) {
		switch {
		case !e.shared && e.message != message && e.awaited != message || slices.Contains(found, e):
		case len(found) < maxSharing || e.awaited == message:
			found = append(found, e)
		default: // leaving its memory to the collector covers it as well as a Loan would
			e.abandon()
			e.message = address.Identity{}
		}
	}
	if x.byMessage != nil && len(found) > 0 {
		x.byMessage[message] = append(candidates[:0], found...)
	}
	return found
}
