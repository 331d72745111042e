package autopool

import (
	"fmt"
	"runtime/metrics"
)

// An Option configures a [Bytes].
type Option func(*config) error

type config struct {
	heapShare float64 // 0 for none
}

// WithHeapShare makes the pool use only as much of its budget as would add the
// given fraction to the process's peak memory: 0.2 means about a fifth more. One
// setting then suits a small heap and a large one. The pool follows the heap from
// one collection to the next, and gives way as it nears GOMEMLIMIT.
func WithHeapShare(fraction float64) Option {
	return func(c *config) error {
		if fraction > 0 && fraction <= 1 {
			c.heapShare = fraction
			return nil
		}
		return fmt.Errorf("autopool: heap share %v is not above 0 and at most 1", fraction)
	}
}

// baseFootprint is roughly what a small server has resident besides its heap.
const baseFootprint = 12 << 20

// allowance returns how much of budget may be used for now.
func (c config) allowance(budget int) int {
	if c.heapShare == 0 {
		return budget
	}
	samples := []metrics.Sample{{Name: "/gc/heap/goal:bytes"}, {Name: "/gc/gomemlimit:bytes"}}
	metrics.Read(samples)
	goal, limit := float64(samples[0].Value.Uint64()), float64(samples[1].Value.Uint64())
	// The limit also covers stacks and the runtime's own memory, which get the
	// other half of the room under it.
	share := min(c.heapShare*(goal+baseFootprint), (limit-goal)/2)
	if share >= float64(budget) {
		return budget
	}
	return int(max(share, 0))
}
