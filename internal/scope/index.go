package scope

import (
	"slices"

	"google.golang.org/protobuf/proto"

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
	byKey map[messageKey][]*entry
	added int
}

// A messageKey with no type stands for the one message that an entry has or awaits. With a type, it
// stands for one of the many that were decoded into an entry's arena.
type messageKey struct{ address, goType uintptr }

func ownKey(message any) messageKey { return messageKey{address: address.OfObject(message)} }

func sharedKey(message any) messageKey {
	return messageKey{address.OfObject(message), address.OfType(message)}
}

func (k messageKey) matches(e *entry) bool {
	return e.listed && (k.goType != 0 || e.address == k.address || e.awaited == k.address)
}

// await notes that e's message is being received.
func (h *holdings) await(e *entry, message any) {
	e.awaited = address.OfObject(message)
	h.addToIndex(e, ownKey(message))
}

// record is e.record, for an entry of h.
func (h *holdings) record(e *entry, message any, pin bool) *contents {
	c := e.record(message, pin)
	h.addToIndex(e, ownKey(message))
	return c
}

// recordShared notes that messages point into the arena of e, whose contents are c.
func (h *holdings) recordShared(e *entry, c *contents, messages ...proto.Message) {
	c.decoded = append(c.decoded, messages...)
	h.shared += len(messages)
	for i := 0; i < len(messages) && h.index != nil; i++ {
		h.addToIndex(e, sharedKey(messages[i]))
	}
}

func (h *holdings) addToIndex(e *entry, key messageKey) {
	x := h.index
	if x == nil || key.address == 0 {
		return
	}
	if known := x.byKey[key]; len(known) == 0 || known[len(known)-1] != e {
		x.byKey[key] = append(known, e)
		x.added++
	}
	if x.added > 4*(h.count+h.shared) { // most of it is out of date, and it is cheaper to start again
		h.index = nil
	}
}

func (h *holdings) buildIndex() {
	h.index = &entryIndex{byKey: make(map[messageKey][]*entry, h.count)}
	for e := h.newest; e != nil; e = e.next {
		h.addToIndex(e, messageKey{address: e.address})
		h.addToIndex(e, messageKey{address: e.awaited})
		if c := e.contents(); c != nil {
			for _, message := range c.decoded {
				h.addToIndex(e, sharedKey(message))
			}
		}
	}
}

// entriesAt returns the entries that match key. On average that takes constant time.
func (h *holdings) entriesAt(key messageKey) (found []*entry) {
	if h.index == nil && h.count <= maxScanned && h.shared == 0 {
		for e := h.newest; e != nil && key.goType == 0; e = e.next {
			if key.matches(e) {
				found = append(found, e)
			}
		}
		return found
	}
	if h.index == nil {
		h.buildIndex()
	}
	for _, e := range slices.Backward(h.index.byKey[key]) {
		switch {
		case !key.matches(e) || slices.Contains(found, e):
		case len(found) < maxSharing || e.awaited == key.address:
			found = append(found, e)
		default: // leaving its memory to the collector covers it as well as a Loan would
			e.abandon()
			e.address = 0
		}
	}
	if len(found) > 0 {
		h.index.byKey[key] = append(h.index.byKey[key][:0], found...)
	}
	return found
}
