package scope

import (
	"weak"

	"github.com/rebuf/rebuf/internal/address"
	"github.com/rebuf/rebuf/internal/block"
)

// An entry is one item of some holdings, whose lock guards it: a received message
// and its memory, a stream's latest, an arena, or the memory of one Alloc or Hold.
//
// Unless it is pinned, an entry refers to its lot weakly. A collection may then
// take that at any moment, which is as if it had been abandoned: what the program
// still uses stays valid, and the rest is freed.
type entry struct {
	listed bool
	// message is the one that the entry has, if the scope can vouch for it. That outlasts the lot.
	// Awaited is the one that is being received.
	message, awaited address.Identity
	// shared means that the entry has all of its lot's messages, which were decoded into one arena.
	shared bool

	pinned   *lot
	unpinned weak.Pointer[lot]

	// The rest is for a stream's entry.
	ofStream bool
	response responseKind
	// leftOver means that the lot's memory is that of an earlier message.
	leftOver bool
	// finished means that the message is the last of a stream that is over.
	finished bool
}

// A responseKind says whether a unary response may come to hold a stream's kept message.
type responseKind uint8

const (
	noResponse responseKind = iota
	// scopedResponse is the response of the Call that the holdings belong or pass to.
	scopedResponse
	// unscopedResponse may be encoded at any time, since no scope hears of it.
	unscopedResponse
)

// lot returns nil if e has none, or the collector has taken it.
func (e *entry) lot() *lot {
	if e.pinned != nil {
		return e.pinned
	}
	return e.unpinned.Value()
}

// record makes message, which may be nil, e's. It adds memory to e's lot, which it returns.
func (e *entry) record(message any, memory *block.List, pin bool) *lot {
	l := e.lot()
	if l == nil {
		l = spareLots.Get().(*lot)
		l.refs.Store(1)
		e.unpinned = l.self
	}
	if pin {
		e.pinned = l
	}
	e.message, l.messages = address.Identify(message), append(l.messages[:0], message)
	memory.MoveTo(&l.memory)
	return l
}

// hasMemory reports whether e has any that may yet be recycled.
func (e *entry) hasMemory() bool {
	l := e.lot()
	return l != nil && !l.memory.Empty()
}

// abandon leaves e's memory to the collector. It still knows its message.
func (e *entry) abandon() {
	if l := e.lot(); l != nil {
		l.memory.Abandon()
		l.arena, l.isRequest = nil, false
	}
	e.pinned = nil
}

// release lets go of e's lot, and forgets its message. CallEnded is as for List.Release.
func (e *entry) release(callEnded bool) {
	if l := e.lot(); l != nil {
		l.release(callEnded)
	}
	e.message, e.shared, e.pinned, e.unpinned = address.Identity{}, false, nil, weak.Pointer[lot]{}
}

// releaseIfKept leaves a finished stream's last message to its Loans, if it has any.
func (e *entry) releaseIfKept() {
	if l := e.lot(); l != nil && l.kept && e.finished {
		e.release(false)
	}
}
