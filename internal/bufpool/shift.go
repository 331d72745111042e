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
	gets      uint64 // at the last review
	deserted  bool
	emptiedAt time.Time
}

// noteMiss is told of each miss, with its shard's Gets since the one before. When there have been
// enough, it empties each class that no Get since the last review could have used.
func (p *Pool) noteMiss(gets uint64) {
	w := &p.shift
	required := w.getsBeforeEviction.Load()
	if w.reported.Add(gets) < required || !w.mu.TryLock() {
		return
	}
	defer w.mu.Unlock()
	classes, unreviewed := p.ClassStats(), uint64(0) // a shard may report Gets from before the last review
	for class, stats := range classes {
		unreviewed += stats.gets() - w.demands[class].gets
	}
	if unreviewed < required {
		w.reported.Store(unreviewed)
		return
	}
	w.reported.Store(0)
	now, largestWanted, regretted := time.Now(), 0, false
	for class, stats := range classes {
		d := &w.demands[class]
		if stats.gets() != d.gets {
			d.gets, largestWanted = stats.gets(), stats.Size
		}
		// A Get borrows from classes up to twice its size.
		d.deserted = largestWanted < stats.Size-stats.Size/2
		if !d.deserted {
			regretted = regretted || now.Sub(d.emptiedAt) < 2*idle.SweepPeriod
			d.emptiedAt = time.Time{}
		}
	}
	if regretted {
		w.getsBeforeEviction.Store(min(8*required, maxGetsBeforeEviction))
		return
	}
	for class, b := range p.stockedBins {
		if d := &w.demands[class]; d.deserted && b.idle.Bytes > 0 {
			p.budget.Release(b.idle.Empty(nil))
			d.emptiedAt = now
		}
	}
}
