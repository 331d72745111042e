package sample

import "github.com/rebuf/rebuf/internal/block"

// A DryRun has a Sampler watch messages that no scope lends. It is a block.Watcher that
// never declines, so whatever is allocated through it is never reused.
type DryRun struct {
	sampler *Sampler
	judge   Judge
}

// A Judge hears what became of each of a DryRun's samples, one at a time.
type Judge interface {
	// Passed means that the collector took the sample, unchanged.
	Passed(method string)
	// Failed reports whether the fault is news, and so is to be reported too.
	Failed(method string, kind Kind) (isNews bool)
}

// DryRun returns a DryRun that shares s's rate, bounds and reports.
func (s *Sampler) DryRun(judge Judge) *DryRun { return &DryRun{s, judge} }

// Chooses reports whether to watch the next message.
func (d *DryRun) Chooses() bool { return d.sampler.chooses() }

// Allocate returns a sample of n bytes. N is positive.
func (d *DryRun) Allocate(n int) ([]byte, block.Watch) {
	p := d.sampler.newSample(n)
	p.judge, p.history.DryRun = d.judge, true
	return p.data, p
}
