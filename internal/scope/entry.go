package scope

import (
	"sync"
	"weak"

	"google.golang.org/protobuf/proto"

	"github.com/rebuf/rebuf/internal/address"
	"github.com/rebuf/rebuf/internal/block"
)

// An entry is one item of some holdings, whose lock guards it: a received message
// and its memory, a stream's latest, or the memory of one Alloc or Hold.
//
// Unless it is pinned, an entry refers to its contents weakly. A collection may then
// take them at any moment, which is as if they had been abandoned: what the program
// still uses stays valid, and the rest is freed.
type entry struct {
	next     *entry
	listed   bool
	ofStream bool
	response responseKind // for a stream

	// awaited is the address of the message that is being received, or 0.
	awaited uintptr
	// address is that of the recorded message, or 0. It outlasts the contents.
	address uintptr

	pinned   *contents
	unpinned weak.Pointer[contents]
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

type contents struct {
	message any // nil if there is none, or the scope cannot vouch for it
	memory  block.List
	// arena is set if the memory is one that the scope builds in.
	arena *sharedArena
	// decoded are the messages whose parts are in that. Its capacity is recycled with the rest.
	decoded []proto.Message
	// kept means that a Loan shares the memory.
	kept bool
	// leftOver means that the memory is that of a stream's earlier message.
	leftOver bool
	// finished means that the message is the last of a stream that is over.
	finished bool
	// pinnedUntil is the count of releases at which recent lets go of the contents.
	pinnedUntil uint64

	self weak.Pointer[contents] // slow to make, so it is recycled with the rest
}

var spareContents = sync.Pool{New: func() any {
	c := new(contents)
	c.self = weak.Make(c)
	return c
}}

// releaseIfKept leaves a finished stream's last message to its Loans, if it has any. The
// scope then no longer knows the message, as it has nothing left to share.
func (c *contents) releaseIfKept() {
	if c.finished && c.kept {
		c.memory.Release()
		c.message = nil
	}
}

// contents returns nil if there are none, or the collector has taken them.
func (e *entry) contents() *contents {
	if e.pinned != nil {
		return e.pinned
	}
	return e.unpinned.Value()
}

// record makes message e's, and returns its contents, with any memory that they had.
func (e *entry) record(message any, pin bool) *contents {
	c := e.contents()
	if c == nil {
		c = spareContents.Get().(*contents)
		e.unpinned = c.self
	}
	if pin {
		e.pinned = c
	}
	c.message = message
	e.address = address.OfObject(message)
	return c
}

// inUse reports whether the holdings still need e.
func (e *entry) inUse() bool {
	if e.awaited != 0 {
		return true
	}
	c := e.contents()
	return c != nil && (e.ofStream || !c.memory.Empty())
}

// abandon leaves e's memory to the collector. It still knows its message.
func (e *entry) abandon() {
	if c := e.contents(); c != nil {
		c.memory.Abandon()
		c.arena = nil
	}
	e.pinned = nil
}

// reset empties an entry that has left its list, and whose memory is dealt with.
func (e *entry) reset() {
	e.dropContents()
	*e = entry{ofStream: e.ofStream, response: e.response}
}

// dropContents lets go of e's contents, whose memory is dealt with.
func (e *entry) dropContents() {
	c := e.contents()
	if c == nil {
		return
	}
	e.pinned, e.unpinned = nil, weak.Pointer[contents]{}
	referredTo := c.kept || recent.holds(c)
	clear(c.decoded)
	*c = contents{self: c.self, decoded: c.decoded[:0]}
	if !referredTo { // or else a Loan or recent would pin whatever they held next
		spareContents.Put(c)
	}
}
