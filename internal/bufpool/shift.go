package bufpool

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/rebuf/rebuf/internal/idle"
)

const (
	firstGetsBeforeEviction = 256
	maxGetsBeforeEviction   = 1 << 40
)

// A shiftWatch has a pool that is growing let go of the sizes that its traffic has
// left, without waiting for the timer. Only a miss wakes it, so it costs a warm
// pool nothing.
type shiftWatch struct {
	// getsBeforeEviction is how many Gets must pass a class by before it is emptied. It
	// grows each time that proves wrong, so traffic that alternates soon keeps its sizes.
	getsBeforeEviction atomic.Uint64
	// reported counts the Gets that misses have reported since the last review. A
	// goroutine may change shards at any time, so no one shard's count would do.
	reported atomic.Uint64

	mu      sync.Mutex // guards demands; taken before a shard's
	demands []demand   // one for each class
}

type demand struct {
	gets, reviewed uint64 // the Gets so far, and those at the last review
	deserted       bool
	emptiedAt      time.Time
}

// noteMiss is told of each miss, with its shard's Gets since the one before.
func (p *Pool) noteMiss(gets uint64) {
	if p.shift.reported.Add(gets) >= p.shift.getsBeforeEviction.Load() {
		p.reviewDemand()
	}
}

// reviewDemand empties each class that no Get since the last review could have used.
func (p *Pool) reviewDemand() {
	w := &p.shift
	if !w.mu.TryLock() {
		return
	}
	defer w.mu.Unlock()
	required := w.getsBeforeEviction.Load()
	unreviewed := p.countGets()
	if unreviewed < required {
		w.reported.Store(unreviewed)
		return
	}
	w.reported.Store(0)
	now, largestWanted, regretted := time.Now(), 0, false
	for class := range w.demands {
		d, size := &w.demands[class], p.classes.sizes[class]
		if d.gets != d.reviewed {
			d.reviewed, largestWanted = d.gets, size
		}
		// A Get borrows from classes up to twice its size.
		d.deserted = largestWanted < size-size/2
		if !d.deserted {
			regretted = regretted || now.Sub(d.emptiedAt) < 2*idle.SweepPeriod
			d.emptiedAt = time.Time{}
		}
	}
	if regretted {
		w.getsBeforeEviction.Store(min(8*required, maxGetsBeforeEviction))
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
	p.eachStockedBin(noClass, func(class int, b *bin) {
		if d := &p.shift.demands[class]; d.deserted && len(b.idle) > 0 {
			p.reserved.Add(-b.discardAll())
			d.emptiedAt = now
		}
	})
}
