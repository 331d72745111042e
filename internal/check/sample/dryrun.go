package sample

import (
	"maps"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"time"
	"weak"

	"google.golang.org/protobuf/proto"

	"github.com/rebuf/rebuf/internal/check"
	"github.com/rebuf/rebuf/internal/table"
)

// A dry run has a Sampler watch messages that no scope lends.

// maxWatched bounds both the payloads and the other parts that are watched of one message.
const maxWatched = 32

// Verdicts counts a method's samples in a dry run, by what became of them. One has passed if the
// collector took all that was watched, and no payload had changed.
type Verdicts struct{ Passed, KeptPayload, KeptPart atomic.Uint64 }

// fail counts a fault, and reports whether it is news. An unscoped method may go on keeping its
// messages for good, so only its first kept payload and its first kept part are.
func (v *Verdicts) fail(kind Kind) (isNews bool) {
	if kind == KeptPart {
		return v.KeptPart.Add(1) == 1
	}
	return v.KeptPayload.Add(1) == 1 // which a late write shows too
}

// A Message is a dry run's sample. Its payloads are what any scope would lend, and its parts
// what only a message scope would. It does not keep the parts alive.
type Message struct{ sample sample }

// NewMessage takes m, which is of type t, and whose parts are allocations of at least MinAllocation. A
// payload has at least threshold bytes. It returns nil if there is nothing to watch.
func (s *Sampler) NewMessage(m proto.Message, t *table.Type, threshold int) *Message {
	type origin struct {
		field uintptr
		kind  table.PartKind
	}
	payloads, others := make(map[origin][][]byte), make(map[origin][][]byte)
	t.EachPart(m, func(p table.Part) bool {
		switch from := (origin{p.Field, p.Kind}); {
		case p.InGroup || p.Kind == table.UnknownPart:
		case p.Kind == table.BytesPart && len(p.Memory) >= threshold:
			payloads[from] = append(payloads[from], p.Memory)
		default:
			others[from] = append(others[from], p.Memory)
		}
		return true
	})
	if len(payloads)+len(others) == 0 {
		return nil
	}
	p := sample{sampler: s, held: choose(payloads), history: check.History{DryRun: true, Allocated: check.Here()}}
	for _, data := range p.held {
		p.history.Size += len(data)
	}
	for _, part := range choose(others) {
		p.parts = append(p.parts, weak.Make(&part[0]))
	}
	return &Message{p}
}

// choose returns up to maxWatched parts. The choice is random, but even among their origins, so that
// a long list cannot crowd out a header.
func choose[Origin comparable](byOrigin map[Origin][][]byte) (chosen [][]byte) {
	lists := slices.Collect(maps.Values(byOrigin))
	rand.Shuffle(len(lists), func(i, j int) { lists[i], lists[j] = lists[j], lists[i] })
	for len(lists) > 0 && len(chosen) < maxWatched {
		list := lists[0]
		i := rand.IntN(len(list))
		chosen, list[i], lists = append(chosen, list[i]), list[0], lists[1:]
		if len(list) > 1 {
			lists = append(lists, list[1:])
		}
	}
	return chosen
}

// Expire starts to check m, which may be nil, after a delay, as a message that a call of method has
// finished with. If callEnded, that is a served call, whose variables will be gone by then.
func (m *Message) Expire(method string, verdicts *Verdicts, callEnded bool, delay time.Duration) {
	if m == nil {
		return
	}
	m.sample.verdicts = verdicts
	m.sample.Release(method, callEnded)
	if delay == 0 {
		m.sample.End(false)
		return
	}
	time.AfterFunc(delay, func() { m.sample.End(false) })
}
