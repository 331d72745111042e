package rebuftest

import (
	"testing"

	"github.com/rebuf/rebuf"
)

const (
	Poison         = poison
	MaxWardBytes   = maxWardBytes
	MaxWardRegions = maxWardRegions
	WindDown       = windDown
)

// NewPoisoning is New as it behaves where pages cannot be protected.
func NewPoisoning(t testing.TB, opts ...rebuf.Option) *rebuf.Recycler {
	return newRecycler(t, false, opts)
}
