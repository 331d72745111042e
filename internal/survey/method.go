package survey

import (
	"sync/atomic"

	"github.com/rebuf/rebuf/internal/block"
)

// A Method has the counts of one method's calls, served and made alike.
type Method struct {
	// These fill one cache line, so a message takes only that one from other cores.
	Received, Sent          Flow
	Calls, ReceivedMessages atomic.Uint64
	// PayloadSaving and MessageSaving are the bytes that each kind of scope would have recycled.
	PayloadSaving, MessageSaving atomic.Uint64

	Name string
	// These give the payload bytes of a message that has many parts, from its size.
	ReceivedPayloads, SentPayloads *Estimator
	// Parts gives the memory of a received message's structs, lists and small bytes fields.
	Parts  *Estimator
	DryRun *Verdicts
	Sides  block.Sides
	_      [8]byte // rounds the size up to two lines, which aligns them
}

func newMethod(name string) *Method {
	return &Method{
		Name: name, ReceivedPayloads: new(Estimator), SentPayloads: new(Estimator),
		Parts: new(Estimator), DryRun: new(Verdicts),
	}
}

// A Size describes an encoded message.
type Size struct{ Bytes, PayloadBytes int }

// A Flow counts the messages that go one way.
type Flow struct{ Bytes, PayloadBytes atomic.Uint64 }

// Add counts a message.
func (f *Flow) Add(s Size) {
	add(&f.Bytes, s.Bytes)
	add(&f.PayloadBytes, s.PayloadBytes)
}

// add skips a zero, which is common, and would take the cache line from other cores.
func add(total *atomic.Uint64, n int) {
	if n != 0 {
		total.Add(uint64(n))
	}
}

// A Saving is how much of one received message each kind of scope would lend.
type Saving struct{ Payload, Message int }

// Replace makes next the memory that a stream holds, and returns what that recycles. A
// message that borrows nothing leaves the one before it alone.
func (held *Saving) Replace(next Saving) (recycled Saving) {
	if next.Payload > 0 {
		recycled.Payload, held.Payload = held.Payload, next.Payload
	}
	if next.Message > 0 {
		recycled.Message, held.Message = held.Message, next.Message
	}
	return recycled
}

// Save counts memory that a scope would have recycled by now.
func (m *Method) Save(s Saving) {
	add(&m.PayloadSaving, s.Payload)
	add(&m.MessageSaving, s.Message)
}
