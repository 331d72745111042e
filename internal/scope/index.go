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

// An entryIndex finds entries by the address of the message that they have or await. An entry stays
// in it after it has moved on to another message, so each is checked when it is found.
type entryIndex struct {
	byAddress map[uintptr][]*entry
	added     int
}

// await notes that e's message is being received.
func (h *holdings) await(e *entry, message any) {
	e.awaited = address.OfObject(message)
	h.addToIndex(e, e.awaited)
}

// record is e.record, for an entry of h.
func (h *holdings) record(e *entry, message any, pin bool) *contents {
	c := e.record(message, pin)
	h.addToIndex(e, e.address)
	return c
}

func (h *holdings) addToIndex(e *entry, key uintptr) {
	x := h.index
	if x == nil || key == 0 {
		return
	}
	if known := x.byAddress[key]; len(known) == 0 || known[len(known)-1] != e {
		x.byAddress[key] = append(known, e)
		x.added++
	}
	if x.added > 4*h.count { // most of it is out of date, and it is cheaper to start again
		h.index = nil
	}
}

// entriesAt returns the entries that have or await a message at the given address. On average
// that takes constant time.
func (h *holdings) entriesAt(key uintptr) (found []*entry) {
	if h.index == nil && h.count <= maxScanned {
		for e := h.newest; e != nil; e = e.next {
			if e.address == key || e.awaited == key {
				found = append(found, e)
			}
		}
		return found
	}
	if h.index == nil {
		h.index = &entryIndex{byAddress: make(map[uintptr][]*entry, h.count)}
		for e := h.newest; e != nil; e = e.next {
			h.addToIndex(e, e.address)
			h.addToIndex(e, e.awaited)
		}
	}
	for _, e := range slices.Backward(h.index.byAddress[key]) {
		switch {
		case !e.listed || e.address != key && e.awaited != key || slices.Contains(found, e):
		case len(found) < maxSharing || e.awaited == key:
			found = append(found, e)
		default: // leaving its memory to the collector covers it as well as a Loan would
			e.abandon()
			e.address = 0
		}
	}
	if len(found) > 0 {
		h.index.byAddress[key] = append(h.index.byAddress[key][:0], found...)
	}
	return found
}
