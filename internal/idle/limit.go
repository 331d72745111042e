package idle

import (
	"math"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"sync"
	"sync/atomic"
	"weak"
)

// limitShare is the part of the memory limit that idle memory may take: one in so many.
const limitShare = 8

// These are as last read, which takes a lock of the runtime's. They are read after each collection
// while there is idle memory, and when there begins to be some.
var limit, liveHeap, idleHeap atomic.Int64

func init() { ReadLimit() }

// ReadLimit returns the memory limit, and brings Cap up to date. Nothing else in rebuf reads it.
func ReadLimit() int64 {
	current := debug.SetMemoryLimit(-1)
	limit.Store(current)
	return current
}

// ReadMetric returns the value of one of the runtime's integer metrics.
func ReadMetric(name string) int64 {
	samples := []metrics.Sample{{Name: name}}
	metrics.Read(samples)
	return int64(min(samples[0].Value.Uint64(), math.MaxInt64))
}

// Heap splits the bytes that the last collection found alive into those that the program
// uses and those that all holders keep idle.
func Heap() (inUse, idle int64) {
	idle = idleHeap.Load()
	return max(liveHeap.Load()-idle, 0), idle
}

// Cap returns the most that one holder may keep under the memory limit.
func Cap() int64 { return limit.Load() / limitShare }

// A Chore is work that follows a collection. The zero Chore is not due.
type Chore struct{ due atomic.Bool }

// Schedule has work run once, on a goroutine of the runtime's, after a later collection. It does
// nothing, and reports false, if the Chore is due already.
func (c *Chore) Schedule(work func()) bool {
	if c.due.Load() || c.due.Swap(true) {
		return false
	}
	// A pointer keeps the garbage out of the runtime's batches of tiny objects.
	runtime.AddCleanup(new(*byte), func(work func()) {
		c.due.Store(false)
		work()
	}, work)
	return true
}

var (
	// watches has the listing of each Watch that has idle memory, under a weak pointer to it.
	watches sync.Map
	review  Chore
)

// A listing is what is known of a Watch without looking at it.
type listing struct {
	hasTimer bool // on the real clock
	reserved *atomic.Int64
}

func scheduleReview() {
	if !review.Schedule(reviewWatches) {
		return
	}
	counted, total := make(map[*atomic.Int64]bool), int64(0)
	for _, l := range watches.Range {
		if reserved := l.(listing).reserved; !counted[reserved] {
			counted[reserved] = true
			total += reserved.Load()
		}
	}
	idleHeap.Store(total)
	liveHeap.Store(ReadMetric("/gc/heap/live:bytes"))
	ReadLimit()
}

func reviewWatches() {
	var followers []Holder
	var total int64
	for ref, l := range watches.Range {
		scheduleReview()
		// Looking at a dropped Watch may keep it for another collection, so that needs a reason.
		if l.(listing).hasTimer && limit.Load() == math.MaxInt64 {
			continue
		}
		w := ref.(weak.Pointer[Watch]).Value()
		if w == nil {
			watches.Delete(ref)
			continue
		}
		w.Holding() // which starts the real timer of one that has only been used in bubbles
		if w.budget.FollowsLimit {
			followers = append(followers, w.holder)
			total += w.holder.Bytes()
		}
	}
	if total > 0 && total > room(total) {
		for _, holder := range followers {
			holder.Yield()
		}
	}
}

// room returns how much idle memory the process can afford, given how much it has.
func room(idle int64) int64 {
	// The limit also covers stacks, and the runtime's own few percent.
	overhead := ReadMetric("/memory/classes/heap/stacks:bytes") + limit.Load()/16
	inUse := max(liveHeap.Load()-idle, 0)
	// Collections keep their usual distance while the heap in use can double.
	return min(Cap(), limit.Load()-overhead-2*inUse)
}
