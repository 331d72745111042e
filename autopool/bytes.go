package autopool

import (
	"fmt"

	"github.com/rebuf/rebuf/internal/reclaim"
)

// Bytes is a pool of byte slices, each recycled once nothing points into its
// array. It is safe for concurrent use, and needs no closing.
//
// It recycles slices from 16 KiB to 64 MiB, and aligns those to at least 64
// bytes. Other sizes are ordinary allocations, as is everything from a nil or
// zero Bytes. A slice that is kept holds on to its whole array, which is up to a
// quarter longer if it is new, and up to twice as long if it is reused.
type Bytes reclaim.Bytes

// NewBytes returns a pool that has at most budgetBytes armed or idle, and so adds
// about that much to peak memory. A budget of 0 turns recycling off; any other
// must have room for one slice.
func NewBytes(budgetBytes int, opts ...Option) (*Bytes, error) {
	var c config
	for _, opt := range opts {
		if err := opt(&c); err != nil {
			return nil, err
		}
	}
	p, err := reclaim.NewBytes(budgetBytes, c.heapShare, false)
	return (*Bytes)(p), err
}

// Make is make([]byte, n): the slice is zeroed, its capacity is n, and it is the
// caller's for as long as anything points into it. Make panics if n is negative.
func (p *Bytes) Make(n int) []byte { return (*reclaim.Bytes)(p).Make(n) }

// Join is bytes.Join(pieces, nil): it returns a copy of the pieces, end to end,
// with no spare capacity. It is faster than Make and copy, as it need not zero
// what it is about to overwrite. It keeps no reference to the pieces.
func (p *Bytes) Join(pieces [][]byte) []byte { return (*reclaim.Bytes)(p).Join(pieces) }

// Stats returns a consistent snapshot.
func (p *Bytes) Stats() Stats { return Stats((*reclaim.Bytes)(p).Stats()) }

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
