package autopool

import (
	"fmt"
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
