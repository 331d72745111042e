package block

import (
	"sync/atomic"

	"github.com/rebuf/rebuf/internal/address"
)

// A Method is a gRPC method whose calls borrow memory.
type Method struct {
	Name string
	// Off means that what its calls have borrowed is abandoned, not recycled.
	Off atomic.Bool

	// These count bytes: of payloads received into borrowed memory, of messages
	// sent by copying, and of payloads sent by reference.
	Lifted, Copied, Shared Counter
	// These count the bytes lent to its calls, by what became of them.
	RecycledBytes Counter
	AbandonedBy   [CauseCount]Counter
}

// A Cause is why memory is left to the collector.
type Cause uint32

const (
	// WithItsCall means that the call or its scope was abandoned, or that a receive failed.
	WithItsCall Cause = iota
	// LastOfStream means that it is a stream's last message, which stays valid for good.
	LastOfStream
	// ReadLater means that it was sent where a retry or another codec may read it at any time.
	ReadLater
	// Collected means that the collector took it before anything released it.
	Collected
	// CauseCount is the number of causes.
	CauseCount
)

// AbandonedBytes returns the bytes that its calls have left to the collector, for any cause.
func (m *Method) AbandonedBytes() (bytes int64) {
	for cause := range CauseCount {
		bytes += m.AbandonedBy[cause].Load()
	}
	return bytes
}

// Sides says whether the program has handled a call of some method, and whether it has made one.
type Sides struct{ Served, Called atomic.Bool }

// Note records a call.
func (s *Sides) Note(served bool) {
	if served {
		setOnce(&s.Served)
	} else {
		setOnce(&s.Called)
	}
}

const counterBits = 4

// A Counter is a sum that many cores add to without sharing a cache line.
type Counter struct {
	stripes [1 << counterBits]struct {
		_   [56]byte
		sum atomic.Int64
	}
}

// Add adds n, which may be negative.
func (c *Counter) Add(n int) {
	c.stripes[address.OfGoroutine(counterBits)].sum.Add(int64(n))
}

// Load returns the sum. Of the Adds that overlap it, it may see any.
func (c *Counter) Load() (sum int64) {
	for i := range c.stripes {
		sum += c.stripes[i].sum.Load()
	}
	return sum
}
