package compressor

import (
	"runtime"
	"slices"
	"sync"

	"github.com/rebuf/rebuf/internal/idle"
)

// maxIdleBytes caps one idle list, unless the memory limit sets a lower cap. It grows on
// large machines, where more messages are in progress at once.
var maxIdleBytes = int64(max(64, 4*runtime.GOMAXPROCS(0))) << 20

// An idleList holds state between messages. Unlike a sync.Pool it has a cap, and
// outlasts collections while the heap is far from its limit.
type idleList[State any] struct {
	watch idle.Watch
	// spares is the state that the memory limit left no room for.
	spares idle.Spares[idleEntry[State]]

	mu sync.Mutex // guards the rest
	// entries is a stack, so the state most likely to be cached goes out first.
	entries []idleEntry[State]
	bytes   int64
	// untouched counts the entries at its bottom that nothing has taken since
	// the last sweep.
	untouched int
}

type idleEntry[State any] struct {
	state State
	bytes int64
}

func newIdleList[State any]() *idleList[State] {
	l := new(idleList[State])
	l.watch.Init(l, true)
	return l
}

// take returns idle state, if there is any. The caller owns it until put.
func (l *idleList[State]) take() (state State, ok bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	top := len(l.entries) - 1
	if top < 0 {
		if spare := l.spares.Take(); spare != nil {
			return spare.state, true
		}
		return state, false
	}
	entry := l.entries[top]
	l.entries = slices.Delete(l.entries, top, top+1)
	l.bytes -= entry.bytes
	l.untouched = min(l.untouched, top)
	return entry.state, true
}

// put takes over state that holds the given bytes, or leaves it to the
// collector if the list is full.
func (l *idleList[State]) put(state State, bytes int) {
	entry := idleEntry[State]{state, int64(bytes)}
	l.mu.Lock()
	switch total := l.bytes + entry.bytes; {
	case total > maxIdleBytes:
	case total > idle.Cap():
		l.spare(entry)
	default:
		l.entries = append(l.entries, entry)
		l.bytes = total
	}
	l.mu.Unlock()
	l.watch.Holding()
}

func (l *idleList[State]) spare(entry idleEntry[State]) { l.spares.Add(&entry) }

// Bytes implements idle.Holder.
func (l *idleList[State]) Bytes() int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.bytes
}

// Sweep implements idle.Holder.
func (l *idleList[State]) Sweep() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, entry := range l.entries[:l.untouched] {
		l.bytes -= entry.bytes
	}
	l.entries = slices.Delete(l.entries, 0, l.untouched)
	l.untouched = len(l.entries)
}

// Yield implements idle.Holder.
func (l *idleList[State]) Yield() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, entry := range l.entries {
		l.spare(entry)
	}
	l.entries, l.bytes, l.untouched = nil, 0, 0
}
