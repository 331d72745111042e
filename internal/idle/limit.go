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

// These are as last read, which takes a lock of the runtime's. The watchList reads both
// after each collection while there is idle memory, and when there begins to be some.
var limit, liveHeap atomic.Int64

func init() { ReadLimit() }

// ReadLimit brings Cap up to date.
func ReadLimit() { limit.Store(debug.SetMemoryLimit(-1)) }

func readLiveHeap() {
	samples := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(samples)
	liveHeap.Store(int64(samples[0].Value.Uint64()))
}

// LiveHeap returns the bytes that the last collection found in use, idle ones included.
func LiveHeap() int64 { return liveHeap.Load() }

// Cap returns the most that one holder may keep under the memory limit.
func Cap() int64 { return limit.Load() / limitShare }

// watches lists those that have idle memory.
var watches watchList

type watchList struct {
	mu sync.Mutex // guards the rest
	// hasTimer says of each Watch whether it has a timer on the real clock.
	hasTimer map[weak.Pointer[Watch]]bool
	due      bool // whether afterCollection is scheduled
}

func (l *watchList) add(w weak.Pointer[Watch], hasTimer bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.hasTimer == nil {
		l.hasTimer = make(map[weak.Pointer[Watch]]bool)
	}
	l.hasTimer[w] = hasTimer
	if !l.due {
		l.schedule()
	}
}

func (l *watchList) remove(w weak.Pointer[Watch]) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.hasTimer, w)
}

// schedule has afterCollection run. The caller holds the lock.
func (l *watchList) schedule() {
	l.due = true
	ReadLimit()
	readLiveHeap()
	// The cleanup of garbage reports the next collection. A pointer keeps that out of the
	// runtime's batches of tiny objects.
	runtime.AddCleanup(new(*byte), (*watchList).afterCollection, l)
}

func (l *watchList) afterCollection() {
	l.mu.Lock()
	listed := maps.Clone(l.hasTimer)
	l.due = false
	if len(listed) > 0 {
		l.schedule()
	}
	l.mu.Unlock()

	var followers []Holder
	var total int64
	for ref, hasTimer := range listed {
		// Looking at a dropped Watch may keep it for another collection, so that needs a reason.
		if hasTimer && limit.Load() == math.MaxInt64 {
			continue
		}
		w := ref.Value()
		if w == nil {
			l.remove(ref)
			continue
		}
		if !hasTimer {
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
	samples := []metrics.Sample{{Name: "/memory/classes/heap/stacks:bytes"}}
	metrics.Read(samples)
	// The limit also covers stacks, and the runtime's own few percent.
	overhead := int64(samples[0].Value.Uint64()) + limit.Load()/16
	inUse := max(LiveHeap()-idle, 0)
	// Collections keep their usual distance while the heap in use can double.
	return min(Cap(), limit.Load()-overhead-2*inUse)
}
