package pool

import (
	"math"
	"sync"
	"sync/atomic"
	"time"
)

const (
	firstPatience = 256
	maxPatience   = 1 << 40
)

// A shiftWatch has a pool that is growing let go of the sizes that its traffic has
// left, without waiting for the timer. Only a miss wakes it, so it costs a warm
// pool nothing.
type shiftWatch struct {
	// patience is how many Gets must pass a class by before it is emptied. It grows
	// each time that proves wrong, so traffic that alternates soon keeps all its sizes.
	patience atomic.Uint64

	mu      sync.Mutex // guards demands; taken before a shard's
	demands []demand   // one for each class
}

type demand struct {
	gets, reviewed uint64 // the Gets so far, and those at the last review
	deserted       bool
	emptiedAt      time.Time
}

// reviewDemand empties each class that no Get since the last review could have used.
func (p *Pool) reviewDemand() {
	w := &p.shift
	if !w.mu.TryLock() {
		return
	}
	defer w.mu.Unlock()
	patience := w.patience.Load()
	if p.countGets() < patience {
		return
	}
	now, largestWanted, regretted := time.Now(), 0, false
	for class := range w.demands {
		d, size := &w.demands[class], p.classes.sizes[class]
		if d.gets != d.reviewed {
			d.reviewed, largestWanted = d.gets, size
		}
		// A Get borrows from classes up to twice its size.
		if d.deserted = largestWanted < size-size/2; !d.deserted {
			regretted = regretted || now.Sub(d.emptiedAt) < 2*sweepPeriod
			d.emptiedAt = time.Time{}
		}
	}
	if regretted {
		w.patience.Store(min(8*patience, maxPatience))
	} else {
		p.emptyDeserted(now)
	}
}

// countGets brings the demands up to date, and returns the Gets since the last review.
func (p *Pool) countGets() (unreviewed uint64) {
	demands := p.shift.demands
	for class := range demands {
		demands[class].gets = 0
	}
	for i := range p.shards {
		s := &p.shards[i]
		s.mu.Lock()
		for class := range s.bins {
			b := &s.bins[class]
			demands[class].gets += b.hits + b.borrows + b.misses
		}
		s.mu.Unlock()
	}
	for _, d := range demands {
		unreviewed += d.gets - d.reviewed
	}
	return unreviewed
}

func (p *Pool) emptyDeserted(now time.Time) {
	for i := range p.shards {
		s := &p.shards[i]
		s.mu.Lock()
		for class := range s.bins {
			if b, d := &s.bins[class], &p.shift.demands[class]; d.deserted && len(b.idle) > 0 {
				b.untouched = len(b.idle)
				p.reserved.Add(-b.discardUntouched(math.MaxInt64))
				d.emptiedAt = now
			}
		}
		s.mu.Unlock()
	}
}
