package compressor

import (
	"runtime"
	"slices"
	"sync"
	"time"
)

// sweepPeriod is the time between sweeps. State goes at the first sweep that
// finds it unused for a whole period, so within two.
const sweepPeriod = 10 * time.Second

// maxIdleBytes caps one idle list. It grows on large machines, where more
// messages are in progress at once.
var maxIdleBytes = int64(max(64, 4*runtime.GOMAXPROCS(0))) << 20

// An idleList holds state between messages. Unlike a sync.Pool it has a cap and
// outlasts collections. Its zero value is empty.
type idleList[State any] struct {
	mu sync.Mutex // guards the rest
	// entries is a stack, so the state most likely to be cached goes out first.
	entries []idleEntry[State]
	bytes   int64
	// untouched counts the entries at its bottom that nothing has taken since
	// the last sweep.
	untouched int
	timerSet  bool
}

type idleEntry[State any] struct {
	state State
	bytes int64
}

// take returns idle state, if there is any. The caller owns it until put.
func (l *idleList[State]) take() (state State, ok bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	top := len(l.entries) - 1
	if top < 0 {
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
	l.mu.Lock()
	defer l.mu.Unlock()
	if int64(bytes) > maxIdleBytes-l.bytes {
		return
	}
	l.entries = append(l.entries, idleEntry[State]{state, int64(bytes)})
	l.bytes += int64(bytes)
	if !l.timerSet {
		l.timerSet = true
		time.AfterFunc(sweepPeriod, l.sweep)
	}
}

// sweep drops the untouched entries. The timer lapses once the list is empty.
func (l *idleList[State]) sweep() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, entry := range l.entries[:l.untouched] {
		l.bytes -= entry.bytes
	}
	l.entries = slices.Delete(l.entries, 0, l.untouched)
	l.untouched = len(l.entries)
	if l.timerSet = len(l.entries) > 0; l.timerSet {
		time.AfterFunc(sweepPeriod, l.sweep)
	}
}
