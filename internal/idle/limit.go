package idle

import (
	"maps"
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

// These are as last read, which takes a lock of the runtime's. The watchList reads them
// after each collection while there is idle memory, and when there begins to be some.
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

// AfterCollection calls f once, on a goroutine of the runtime's, after a later collection.
func AfterCollection(f func()) {
	// A pointer keeps the garbage out of the runtime's batches of tiny objects.
	runtime.AddCleanup(new(*byte), func(f func()) { f() }, f)
}

// Cap returns the most that one holder may keep under the memory limit.
func Cap() int64 { return limit.Load() / limitShare }

// watches lists those that have idle memory.
var watches watchList

type watchList struct {
	mu     sync.Mutex // guards the rest
	listed map[weak.Pointer[Watch]]listing
	due    bool // whether afterCollection is scheduled
}

// A listing is what the list knows of a Watch without looking at it.
type listing struct {
	hasTimer bool // on the real clock
	reserved *atomic.Int64
}

func (l *watchList) add(w *Watch, hasTimer bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.listed == nil {
		l.listed = make(map[weak.Pointer[Watch]]listing)
	}
	l.listed[w.self] = listing{hasTimer, w.reserved}
	if !l.due {
		l.schedule()
	}
}

func (l *watchList) remove(w weak.Pointer[Watch]) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.listed, w)
}

// schedule has afterCollection run. The caller holds the lock.
func (l *watchList) schedule() {
	l.due = true
	ReadLimit()
	counted, total := make(map[*atomic.Int64]bool), int64(0)
	for _, w := range l.listed {
		if !counted[w.reserved] {
			counted[w.reserved] = true
			total += w.reserved.Load()
		}
	}
	idleHeap.Store(total)
	liveHeap.Store(ReadMetric("/gc/heap/live:bytes"))
	AfterCollection(l.afterCollection)
}

func (l *watchList) afterCollection() {
	l.mu.Lock()
	listed := maps.Clone(l.listed)
	l.due = false
	if len(listed) > 0 {
		l.schedule()
	}
	l.mu.Unlock()

	var followers []Holder
	var total int64
	for ref, listing := range listed {
		// Looking at a dropped Watch may keep it for another collection, so that needs a reason.
		if listing.hasTimer && limit.Load() == math.MaxInt64 {
			continue
		}
		w := ref.Value()
		if w == nil {
			l.remove(ref)
			continue
		}
		if !listing.hasTimer {
			w.rescue()
		}
		if w.followsLimit {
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
