// Package guard bounds the memory that a program pins by keeping small parts of messages.
//
// Where the parts of a message share chunks, one kept part keeps its neighbours alive. Only a
// collection can show that, and nothing can undo it. So the guard has two halves, which share one
// budget for the whole process:
//
//   - Before a collection, each message is charged its exposure: the most that one kept part of
//     it could pin. While the exposure that no collection has tested fills what is left of the
//     budget, messages get no chunks. A program may keep many parts of each message, so until one
//     collection has found next to nothing of a type alive, all its chunks count as exposure.
//   - After a collection, weak pointers say what is still alive. They go to a sample of the
//     allocations, chosen by size as in a heap profile, so they estimate all of them. A type whose
//     chunks stay alive gets no more until those have gone.
//
// The guard does not ask why a chunk is alive. A program that keeps whole messages for long is
// treated the same, which only costs speed, and no way of keeping a part can hide from it.
package guard

import (
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"weak"

	"github.com/rebuf/rebuf/internal/idle"
)

const (
	// The budget is maxBudget, or one in limitShare of the memory limit if that is less.
	maxBudget  = 24 << 20
	limitShare = 32
	// A type loses its chunks once it pins one in typeShare of the budget.
	typeShare = 8

	// sampleEvery is the mean distance between samples, in bytes.
	sampleEvery = 64 << 10
	// keptAge is how many collections a sample survives before it counts as kept. A younger one
	// may belong to a call that is still running.
	keptAge = 3
	// chargeBatch is how much exposure a Meter gathers before it writes to memory that cores share.
	chargeBatch = 32 << 10
)

// A Source is one type of message. It is safe for concurrent use.
type Source struct {
	Name  string
	exact atomic.Bool // whether it has lost its chunks
	// cleared means that a collection has found next to none of its chunks alive, since it last lost them.
	cleared atomic.Bool
}

// A sample stands for weight bytes that one Source allocated.
type sample struct {
	object weak.Pointer[byte]
	// witness is garbage that was made with the object. It survives only a collection that was
	// already running by then, which therefore says nothing of the object.
	witness weak.Pointer[witness]
	source  *Source
	weight  int64
	age     int   // how many collections it has survived that could have freed it
	heap    int64 // the live heap when it was taken
	risk    int64 // what it takes of the budget until it is keptAge old
}

// A witness is large because the runtime searches all the weak pointers of a span to add one.
type witness [128]byte

var (
	// exposed is the exposure that no collection has tested, and taken is what the survivors of
	// collections take of the budget.
	exposed, taken   atomic.Int64
	budget, liveHeap atomic.Int64
	refusals         atomic.Uint64
	review           idle.Chore

	mu      sync.Mutex // guards the rest
	samples []sample
	exact   []*Source // those that have lost their chunks
	pinned  int64
)

func init() { readBudget() }

func readBudget() {
	budget.Store(min(maxBudget, idle.ReadLimit()/limitShare))
	liveHeap.Store(idle.ReadMetric("/gc/heap/live:bytes"))
}

// A Meter reports to the guard for one goroutine at a time.
type Meter struct {
	source      *Source
	untilSample int
	owed        int
}

// NewMeter returns a Meter for the messages of s.
func (s *Source) NewMeter() Meter { return Meter{source: s, untilSample: nextSample()} }

func nextSample() int { return int(rand.ExpFloat64() * sampleEvery) }

// Allows reports whether the next message may use chunks.
func (m *Meter) Allows() bool {
	if m.source.exact.Load() || exposed.Load()+taken.Load() >= budget.Load() {
		refusals.Add(1)
		return false
	}
	return true
}

// Note counts an allocation that a kept neighbour could pin.
func (m *Meter) Note(object *byte, size int) {
	m.untilSample -= size
	if m.untilSample < 0 {
		m.takeSample(object)
	}
}

func (m *Meter) takeSample(object *byte) {
	s := sample{object: weak.Make(object), witness: weak.Make(new(witness)), source: m.source, heap: liveHeap.Load()}
	for m.untilSample < 0 {
		m.untilSample += nextSample()
		s.weight += sampleEvery
	}
	mu.Lock()
	defer mu.Unlock()
	samples = append(samples, s)
	schedule()
}

// Charge counts a message, of which one kept part could pin exposure bytes, and many parts all.
func (m *Meter) Charge(exposure, all int) {
	if !m.source.cleared.Load() {
		exposure = all
	}
	m.owed += exposure
	if m.owed < chargeBatch {
		return
	}
	exposed.Add(int64(m.owed))
	m.owed = 0
	schedule()
}

// schedule has afterCollection run.
func schedule() {
	if review.Schedule(afterCollection) {
		readBudget()
	}
}

// Stats has the fields of rebuf.GuardStats, which describes them.
type Stats struct {
	PinnedBytes, BudgetBytes int64
	ExactMessages            uint64
	ExactTypes               []string
}

// Snapshot describes the guard as the last collection left it.
func Snapshot() Stats {
	readBudget()
	mu.Lock()
	defer mu.Unlock()
	stats := Stats{PinnedBytes: pinned, BudgetBytes: budget.Load(), ExactMessages: refusals.Load()}
	for _, source := range exact {
		stats.ExactTypes = append(stats.ExactTypes, source.Name)
	}
	slices.Sort(stats.ExactTypes)
	return stats
}
