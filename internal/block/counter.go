package block

import (
	"sync/atomic"

	"github.com/rebuf/rebuf/internal/address"
)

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
