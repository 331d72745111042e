package survey

import (
	"math"
	"math/bits"
	"math/rand/v2"
	"sync"
	"sync/atomic"
)

const (
	// A message is measured for certain if it has one in so many of all the bytes so far. At
	// least one in so many of the rest are. That keeps a total within a few percent.
	exactShare = 256
	rarest     = 256
)

// An Estimator stands in for a measurement that is too slow to make on every message, and
// is roughly in proportion to a size that is known.
//
// It measures a random few, and scales the others by what those of about their size showed.
// Larger messages are likelier to be chosen, since a rare one can make up most of a total.
// The zero Estimator is ready, and safe for concurrent use.
type Estimator struct {
	total atomic.Uint64 // of all sizes

	mu      sync.Mutex    // guards the classes' sums
	classes [12]sizeClass // each is for sizes four times the last one's
}

type sizeClass struct {
	// In these sums, each sample is weighted by how many messages it stands for.
	results, sizes float64
	sampled        atomic.Bool
	ratio          atomic.Uint64 // the bits of results/sizes
}

// Estimate returns what measure returns, or an estimate of that.
func (e *Estimator) Estimate(size int, measure func() int) int {
	if size == 0 {
		return 0
	}
	total := e.total.Add(uint64(size))
	chance := min(max(exactShare*float64(size)/float64(total), 1.0/rarest), 1)
	class := &e.classes[min(bits.Len(uint(size))/2, len(e.classes)-1)]
	if !class.sampled.Load() {
		chance = 1
	}
	if rand.Float64() >= chance {
		return int(math.Round(float64(size) * math.Float64frombits(class.ratio.Load())))
	}
	result := measure()
	e.mu.Lock()
	defer e.mu.Unlock()
	class.results += float64(result) / chance
	class.sizes += float64(size) / chance
	class.ratio.Store(math.Float64bits(class.results / class.sizes))
	class.sampled.Store(true)
	return result
}
