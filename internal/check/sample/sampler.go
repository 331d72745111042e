// Package sample checks a random few of a program's allocations, cheaply enough
// for production, and without ever changing or protecting their bytes.
//
// A sample is ordinary memory that is never reused. Once released, it goes
// through two stages. The quarantine holds it for a while, and then compares its
// checksum, which finds late writes. The watchlist holds it weakly, and sees
// whether the collector takes it, which finds references that were kept.
package sample

import (
	"math/rand/v2"
	"slices"
	"sync"
	"time"
	"weak"

	"github.com/rebuf/rebuf/internal/block"
	"github.com/rebuf/rebuf/internal/check"
)

const (
	quarantineTime = 10 * time.Second
	sweepInterval  = quarantineTime / 2

	// Sampling pauses while the quarantine is at either of these.
	maxQuarantineBytes   = 32 << 20
	maxQuarantineSamples = 1024

	// MinAllocation keeps a sample out of the runtime's batches of tiny objects, whose
	// other members would keep it alive.
	MinAllocation = 16
)

// A Kind is a way of misusing memory, with the value that rebuf.FaultKind has for it.
type Kind string

// These are the kinds that a Sampler finds.
const (
	WriteAfterFreeze  Kind = "write_after_freeze"
	WriteAfterRelease Kind = "write_after_release"
	KeptAfterRelease  Kind = "kept_after_release"
	KeptPart          Kind = "kept_part" // of a dry run's message, whose payloads were not kept
)

// A Sampler is a block.Watcher. It needs no closing: its only timer holds it
// weakly, and runs only while there are released samples.
type Sampler struct {
	OneIn int // positive
	// Report is called with no lock held, and never twice at once.
	Report func(Kind, *check.History)

	mu              sync.Mutex // guards the rest, and the state of every sample
	quarantine      []*sample  // oldest first
	quarantineBytes int
	sweeping        bool // whether a sweep is due or running

	watchlist watchlist // belongs to the running sweep
}

// Allocate takes over one allocation in OneIn, at random.
func (s *Sampler) Allocate(n int) ([]byte, block.Watch) {
	if n == 0 || !s.Chooses() {
		return nil, nil
	}
	data := make([]byte, n, max(n, MinAllocation))
	return data, &sample{sampler: s, held: [][]byte{data}, history: check.History{Size: n, Allocated: check.Here()}}
}

// Chooses reports whether to watch the next allocation or message.
func (s *Sampler) Chooses() bool {
	if rand.IntN(s.OneIn) != 0 {
		return false
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return !s.full()
}

func (s *Sampler) full() bool {
	return s.quarantineBytes >= maxQuarantineBytes || len(s.quarantine) >= maxQuarantineSamples
}

// A sample follows one block, or one message of a dry run.
type sample struct {
	sampler *Sampler
	// held has the block's bytes, or the message's payloads, until they move to arrays on the watchlist.
	held          [][]byte
	arrays, parts []weak.Pointer[byte]
	history       check.History
	verdicts      *Verdicts // nil unless it is a dry run's

	frozen       bool
	sum          uint64 // from the freeze, and then from the end
	frozenBroken bool   // whether those two differed
	written      bool   // whether the sum changed in the quarantine
	ended        time.Time
	callEnded    bool // whether the end of a served call released the last handle
}

func (p *sample) checksum() (sum uint64) {
	for _, data := range p.held {
		sum = 31*sum + check.Sum(data)
	}
	return sum
}

func (*sample) Claim() block.Claim { return nil }

// Freeze needs no lock: it is called once, by the holder of a reference, and
// only End reads what it writes.
func (p *sample) Freeze() { p.frozen, p.sum = true, p.checksum() }

func (p *sample) Release(method string, callEnded bool) {
	p.sampler.mu.Lock()
	defer p.sampler.mu.Unlock()
	p.history.NoteRelease(method)
	p.callEnded = callEnded
}

func (p *sample) End(abandoned bool) {
	if abandoned {
		return
	}
	sum := p.checksum()
	s := p.sampler
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.full() {
		return
	}
	p.frozenBroken, p.sum, p.ended = p.frozen && sum != p.sum, sum, time.Now()
	s.quarantine = append(s.quarantine, p)
	s.quarantineBytes += p.history.Size
	if !s.sweeping {
		s.scheduleSweep()
	}
}

func (s *Sampler) scheduleSweep() {
	s.sweeping = true
	self := weak.Make(s)
	time.AfterFunc(sweepInterval, func() {
		if s := self.Value(); s != nil {
			s.sweep()
		}
	})
}

// A finding is what a sweep reports, once however many samples show it. Its method and its stack stand
// for the code that they came from.
type finding struct {
	kind      Kind
	method    string
	allocated check.Stack
}

func (p *sample) finding(kind Kind) finding {
	return finding{kind, p.history.Method, p.history.Allocated}
}

// sweep moves the samples on, and reports what they show.
func (s *Sampler) sweep() {
	defer s.finishSweep()
	for f, history := range s.inspect() {
		s.Report(f.kind, history)
	}
}

// inspect leaves no reference to the samples' bytes for a slow Report to prolong.
func (s *Sampler) inspect() map[finding]*check.History {
	findings := make(map[finding]*check.History)
	note := func(kind Kind, p *sample) {
		if p.verdicts == nil || p.verdicts.fail(kind) {
			findings[p.finding(kind)] = &p.history
		}
	}
	for _, p := range s.discharge() {
		if p.frozenBroken {
			note(WriteAfterFreeze, p)
		}
		p.written = p.checksum() != p.sum
		if p.written {
			note(WriteAfterRelease, p)
		}
		s.watchlist.add(p)
	}
	s.watchlist.review(s.OneIn, note)
	return findings
}

// discharge removes and returns the samples that have served their time.
func (s *Sampler) discharge() []*sample {
	s.mu.Lock()
	defer s.mu.Unlock()
	count := 0
	for ; count < len(s.quarantine) && time.Since(s.quarantine[count].ended) >= quarantineTime; count++ {
		s.quarantineBytes -= s.quarantine[count].history.Size
	}
	served := slices.Clone(s.quarantine[:count])
	s.quarantine = slices.Delete(s.quarantine, 0, count)
	return served
}

func (s *Sampler) finishSweep() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.sweeping = false
	if len(s.quarantine) > 0 || !s.watchlist.empty() {
		s.scheduleSweep()
	}
}
