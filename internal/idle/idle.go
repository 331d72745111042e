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
	holder       Holder
	followsLimit bool
	reserved     *atomic.Int64
	self         weak.Pointer[Watch]

	// settled means that Holding has nothing to do.
	settled atomic.Bool

	mu       sync.Mutex // guards the rest; taken before the list's lock
	timerSet bool
	// fakeDue is when a timer in a synctest bubble is due, or zero. That timer never
	// fires once its bubble has ended, so nothing relies on it.
	fakeDue time.Time
}

// Init readies w, which must not move afterwards. Reserved counts the holder's idle bytes, and
// perhaps those of others that share its budget. It is an allocation of its own, so that
// reading it does not keep a dropped holder alive.
func (w *Watch) Init(holder Holder, followsLimit bool, reserved *atomic.Int64) {
	w.holder, w.followsLimit, w.reserved, w.self = holder, followsLimit, reserved, weak.Make(w)
}

// Holding is called whenever the holder has taken memory, with none of its locks held.
func (w *Watch) Holding() {
	if !w.settled.Load() {
		w.start()
	}
}

var processStart = time.Now()

// inBubble reports whether now is from the fake clock of a synctest bubble, which starts
// in the year 2000.
func inBubble(now time.Time) bool { return now.Round(0).Before(processStart) }

func (w *Watch) start() {
	w.mu.Lock()
	defer w.mu.Unlock()
	now := time.Now()
	watches.add(w, w.timerSet || !inBubble(now))
	if !inBubble(now) {
		w.setTimer()
		w.settled.Store(true)
		return
	}
	if wait := w.fakeDue.Sub(now); wait < 0 || wait > SweepPeriod { // no timer, or another bubble's
		w.fakeDue = now.Add(SweepPeriod)
		w.sweepLater(func(w *Watch) { w.fakeDue = time.Time{} })
	}
}

// setTimer schedules a sweep on the real clock, unless one is due. The caller holds the
// lock, and is in no bubble.
func (w *Watch) setTimer() {
	if !w.timerSet {
		w.timerSet = true
		w.sweepLater(func(w *Watch) { w.timerSet = false })
	}
}

// sweepLater starts a timer. When that has fired, it calls fired with the lock held.
func (w *Watch) sweepLater(fired func(*Watch)) {
	self := w.self
	time.AfterFunc(SweepPeriod, func() {
		w := self.Value()
		if w == nil {
			watches.remove(self)
			return
		}
		w.holder.Sweep()
		w.mu.Lock()
		fired(w)
		w.settled.Store(false)
		watches.remove(self)
		w.mu.Unlock()
		// Memory that arrives after this check starts the next timer itself.
		if w.holder.Bytes() > 0 {
			w.start()
		}
	})
}

// rescue starts the real timer of a Watch that has only been used in bubbles.
func (w *Watch) rescue() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.setTimer()
	watches.add(w, true)
}
