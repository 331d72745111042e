package core

import (
	"slices"

	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/proto"

	"github.com/rebuf/rebuf/internal/block"
	"github.com/rebuf/rebuf/internal/bufpool"
	"github.com/rebuf/rebuf/internal/check/sample"
	"github.com/rebuf/rebuf/internal/message"
	"github.com/rebuf/rebuf/internal/parts"
	"github.com/rebuf/rebuf/internal/table"
)

// A dryRun decodes messages as a payload scope would. Their methods follow no rule, so it has
// a heap of its own, which reuses nothing. All else is exact objects: in a chunk, a part that the
// program has dropped would look kept.
type dryRun struct {
	watcher *sample.DryRun
	coder   *message.Coder
	chosen  handoff[*sample.Message]
}

func newDryRun(watcher *sample.DryRun, threshold int) *dryRun {
	heap := block.NewHeap(bufpool.New(bufpool.Config{}), nil, watcher)
	return &dryRun{watcher: watcher, coder: message.New(message.Config{Heap: heap, Threshold: threshold})}
}

// HasDryRun reports whether the Recycler makes one.
func (r *Recycler) HasDryRun() bool { return r.dryRun != nil }

// choosesForDryRun reports whether the dry run wants m, and no scope does.
func (r *Recycler) choosesForDryRun(m proto.Message, t *table.Type, mayBeRequest bool) bool {
	if !r.dryRun.watcher.Chooses() || !t.Decodes() {
		return false
	}
	if r.links == nil {
		return true
	}
	scoped := mayBeRequest && r.links.requests.awaited(t.NameOf(m))
	r.links.receivers.update(m, func(waiting *receiver) { scoped = !waiting.unscoped })
	return !scoped
}

// decode fills m, and leaves what either kind of scope would lend for the survey to collect.
func (d *dryRun) decode(data mem.BufferSlice, m proto.Message, t *table.Type) error {
	loan, err := d.coder.Decode(data, m, t, message.LendPayloads)
	payloads := slices.Collect(loan.Memory.Slices)
	loan.Memory.Abandon()
	if err != nil {
		return err
	}
	starts := make(map[*byte]bool, len(payloads))
	for _, payload := range payloads {
		starts[&payload[0]] = true
	}
	d.chosen.put(m, d.watcher.NewMessage(payloads, parts.Watch(m, starts, sample.MaxParts)))
	return nil
}
