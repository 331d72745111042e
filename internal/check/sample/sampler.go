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

	// minArray keeps a sample out of the runtime's batches of tiny objects, whose
	// other members would keep it alive.
	minArray = 16
)

// A Kind is a way of misusing memory.
type Kind int

// These are the kinds that a Sampler finds.
const (
	WriteAfterFreeze Kind = iota
	WriteAfterRelease
	KeptAfterRelease
	KeptPart // of a DryRun's message, whose payloads were not kept
)

// Config holds a Sampler's settings.
type Config struct {
	OneIn int // positive
	// Report is called with no lock held, and never twice at once.
	Report func(Kind, *check.History)
}

// A Sampler is a block.Watcher. It needs no closing: its only timer holds it
// weakly, and runs only while there are released samples.
type Sampler struct {
	config Config

	mu              sync.Mutex // guards the rest, and the state of every sample
	quarantine      []*sample  // oldest first
	quarantineBytes int
	sweeping        bool // whether a sweep is due or running

	watchlist watchlist // belongs to the running sweep
}

// New returns a Sampler.
func New(c Config) *Sampler { return &Sampler{config: c} }

// Allocate takes over one allocation in OneIn, at random.
func (s *Sampler) Allocate(n int) ([]byte, block.Watch) {
	if n == 0 || !s.chooses() {
		return nil, nil
	}
	data := newArray(n)
	return data, &sample{sampler: s, arrays: [][]byte{data}, history: &check.History{Size: n, Allocated: check.Here()}}
}

func (s *Sampler) chooses() bool {
	if rand.IntN(s.config.OneIn) != 0 {
		return false
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return !s.full()
}

func newArray(n int) []byte { return make([]byte, n, max(n, minArray)) }

func (s *Sampler) full() bool {
	return s.quarantineBytes >= maxQuarantineBytes || len(s.quarantine) >= maxQuarantineSamples
}

// A sample follows one block, or one message of a DryRun's.
type sample struct {
	sampler *Sampler
	arrays  [][]byte             // the block's bytes, or the message's payloads
	parts   []weak.Pointer[byte] // of the message
	history *check.History
	judge   Judge // nil unless it is a DryRun's

	frozen       bool
	sum          uint64 // from the freeze, and then from the end
	frozenBroken bool   // whether those two differed
	written      bool   // whether the sum changed in the quarantine
	ended        time.Time
	callEnded    bool // whether the end of a served call released the last handle
}

func (p *sample) checksum() (sum uint64) {
	for _, data := range p.arrays {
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

// A site stands for the code that a sample came from.
type site struct {
	method    string
	allocated check.Stack
}

func siteOf(h *check.History) site { return site{h.Method, h.Allocated} }

// A finding is what a sweep reports, once however many samples show it.
type finding struct {
	kind Kind
	site site
}

// sweep moves the samples on, and reports what they show.
func (s *Sampler) sweep() {
	defer s.finishSweep()
	for f, history := range s.inspect() {
		s.config.Report(f.kind, history)
	}
}

// inspect leaves no reference to the samples' bytes for a slow Report to prolong.
func (s *Sampler) inspect() map[finding]*check.History {
	findings := make(map[finding]*check.History)
	note := func(kind Kind, h *check.History, judge Judge) {
		isNews := true
		if judge != nil {
			isNews = judge.Failed(h.Method, kind)
		}
		if isNews {
			findings[finding{kind, siteOf(h)}] = h
		}
	}
	for _, p := range s.discharge() {
		if p.frozenBroken {
			note(WriteAfterFreeze, p.history, p.judge)
		}
		p.written = p.checksum() != p.sum
		if p.written {
			note(WriteAfterRelease, p.history, p.judge)
		}
		s.watchlist.add(p)
	}
	collected, kept := s.watchlist.review(s.config.OneIn)
	for _, suspect := range collected {
		if suspect.judge != nil && !suspect.written {
			suspect.judge.Passed(suspect.history.Method)
		}
	}
	for _, suspect := range kept {
		note(suspect.kind, suspect.history, suspect.judge)
	}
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
