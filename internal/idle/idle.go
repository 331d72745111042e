// Package idle decides when the process lets go of memory that waits for reuse: as time
// passes, and as the heap nears the memory limit.
//
// Idle memory counts as live heap. Far from the limit that only spaces collections out,
// but near it, each idle byte brings the next collection closer. So after each
// collection, if the holders that follow the limit have too much between them, they turn
// it all into [Spares]. Those can still be reused, and the next collection frees the rest.
package idle

import (
	"sync"
	"sync/atomic"
	"time"
	"weak"
)

// SweepPeriod is the time between sweeps. Memory goes at the first sweep that finds it
// unused for a whole period, so within two.
const SweepPeriod = 10 * time.Second

// A Holder has idle memory. Its methods are called with no lock of this package held.
type Holder interface {
	// Bytes returns how much it holds, apart from spares.
	Bytes() int64
	// Sweep frees what has gone unused since the last Sweep.
	Sweep()
	// Yield turns all that it holds into spares.
	Yield()
}

// A Watch looks after one Holder, of which it is a field. Timers and the list of watches
// refer to it weakly, and only while there is idle memory, so it needs no closing.
type Watch struct {
	// These are set by Init.
	holder Holder
	budget *Budget
	self   weak.Pointer[Watch]

	// timerSet means that a sweep is due on the real clock. It is written under mu.
	timerSet atomic.Bool

	mu sync.Mutex
	// fakeDue is when a timer in a synctest bubble is due. That timer never fires once its bubble
	// has ended, so nothing relies on it.
	fakeDue time.Time
}

// Init readies w, which must not move afterwards.
func (w *Watch) Init(holder Holder, budget *Budget) {
	w.holder, w.budget, w.self = holder, budget, weak.Make(w)
}

// Holding is called whenever the holder has taken memory, with none of its locks held.
func (w *Watch) Holding() {
	if !w.timerSet.Load() {
		w.startTimer()
	}
}

var processStart = time.Now()

func (w *Watch) startTimer() {
	w.mu.Lock()
	defer w.mu.Unlock()
	now := time.Now()
	inBubble := now.Round(0).Before(processStart) // a bubble's clock starts in the year 2000
	wait := w.fakeDue.Sub(now)
	switch {
	case w.timerSet.Load() || inBubble && wait > 0 && wait <= SweepPeriod:
		return
	case inBubble: // there is no timer, or it is another bubble's
		w.fakeDue = now.Add(SweepPeriod)
	default:
		w.timerSet.Store(true)
	}
	self := w.self
	watches.Store(self, listing{hasTimer: !inBubble, reserved: w.budget.Reserved})
	scheduleReview()
	time.AfterFunc(SweepPeriod, func() { sweep(self) })
}

// sweep is what a Watch's timer runs.
func sweep(ref weak.Pointer[Watch]) {
	watches.Delete(ref)
	w := ref.Value()
	if w == nil {
		return
	}
	w.holder.Sweep()
	w.timerSet.Store(false)
	// Memory that arrives after this check starts the next timer itself.
	if w.holder.Bytes() > 0 {
		w.Holding()
	}
}
