package pool

import (
	"errors"
	"fmt"
	"math/bits"

	"github.com/rebuf/rebuf/internal/bufpool"
)

// largestExponent bounds a class at 1 GiB on 32-bit platforms and at 1 TiB on
// others, which every Go runtime can express as one slice.
const largestExponent = 30 + 10*(bits.UintSize/64)

// An Option configures a Pool.
type Option func(*config) error

type config bufpool.Config

// WithClasses replaces the default classes with classes of the given sizes in
// bytes. Order and duplicates do not matter, and repeated options add up.
func WithClasses(sizes ...int) Option {
	return func(c *config) error {
		if len(sizes) == 0 {
			return errors.New("pool: no classes given; Nop returns a pool that keeps nothing")
		}
		for _, size := range sizes {
			if size <= 0 {
				return fmt.Errorf("pool: class size %d is not positive", size)
			}
			if size > 1<<largestExponent {
				return fmt.Errorf("pool: class size %d is too large for this platform (at most 2^%d)", size, largestExponent)
			}
		}
		c.Sizes = append(c.Sizes, sizes...)
		return nil
	}
}

// WithPowersOfTwo is WithClasses for sizes given as exponents: 14 means 16 KiB.
func WithPowersOfTwo(exponents ...int) Option {
	return func(c *config) error {
		sizes := make([]int, len(exponents))
		for i, exponent := range exponents {
			if exponent < 0 {
				return fmt.Errorf("pool: class exponent %d is negative", exponent)
			}
			if exponent > largestExponent {
				return fmt.Errorf("pool: class size 2^%d is too large for this platform (at most 2^%d)", exponent, largestExponent)
			}
			sizes[i] = 1 << exponent
		}
		return WithClasses(sizes...)(c)
	}
}

// WithMaxIdle caps the total capacity of the buffers that wait in the pool.
//
// The default is 256 MiB, or an eighth of the current memory limit (GOMEMLIMIT) if that
// is less. Pools with the default also share that eighth, and give way as the heap nears
// the limit. A pool with this option ignores the limit.
func WithMaxIdle(bytes int) Option {
	return func(c *config) error {
		if bytes < 0 {
			return fmt.Errorf("pool: idle cap %d is negative", bytes)
		}
		c.MaxIdle, c.FollowsLimit = bytes, false
		return nil
	}
}
