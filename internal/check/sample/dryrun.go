package sample

import (
	"math/rand/v2"
	"reflect"
	"slices"
	"time"
	"weak"

	"github.com/rebuf/rebuf/internal/block"
	"github.com/rebuf/rebuf/internal/check"
)

// These bound what is watched of one message.
const (
	maxPayloads = 32
	MaxParts    = 32
)

// A DryRun has a Sampler watch messages that no scope lends. It is a block.Watcher that
// never declines, so whatever is allocated through it is never reused.
type DryRun struct {
	sampler *Sampler
	judge   Judge
}

// A Judge hears what became of each of a DryRun's samples, one at a time.
type Judge interface {
	// Passed means that the collector took all that was watched, and no payload had changed.
	Passed(method string)
	// Failed reports whether the fault is news, and so is to be reported too.
	Failed(method string, kind Kind) (isNews bool)
}

// DryRun returns a DryRun that shares s's rate, bounds and reports.
func (s *Sampler) DryRun(judge Judge) *DryRun { return &DryRun{s, judge} }

// Chooses reports whether to watch the next message.
func (d *DryRun) Chooses() bool { return d.sampler.chooses() }

// Allocate returns memory for a payload, which is watched once it is in a Message.
func (*DryRun) Allocate(n int) ([]byte, block.Watch) { return newArray(n), unwatched{} }

type unwatched struct{}

func (unwatched) Claim() block.Claim   { return nil }
func (unwatched) Freeze()              {}
func (unwatched) Release(string, bool) {}
func (unwatched) End(bool)             {}

// A Message is a DryRun's sample. Its payloads are what any scope would lend, and its parts
// what only a message scope would. It does not keep the parts alive.
type Message struct{ sample sample }

// NewMessage takes payloads from Allocate. It returns nil if there is nothing to watch.
func (d *DryRun) NewMessage(payloads [][]byte, parts []weak.Pointer[byte]) *Message {
	if len(payloads)+len(parts) == 0 {
		return nil
	}
	if len(payloads) > maxPayloads {
		rand.Shuffle(len(payloads), reflect.Swapper(payloads))
		payloads = slices.Clone(payloads[:maxPayloads]) // so as not to hold the others
	}
	history := &check.History{DryRun: true, Allocated: check.Here()}
	for _, data := range payloads {
		history.Size += len(data)
	}
	return &Message{sample{sampler: d.sampler, arrays: payloads, parts: parts, history: history, judge: d.judge}}
}

// Expire starts to check m, after a delay, as a message that a call of method has finished with.
// If callEnded, that is a served call, whose variables will be gone by then.
func (m *Message) Expire(method string, callEnded bool, delay time.Duration) {
	m.sample.Release(method, callEnded)
	if delay == 0 {
		m.sample.End(false)
		return
	}
	time.AfterFunc(delay, func() { m.sample.End(false) })
}
