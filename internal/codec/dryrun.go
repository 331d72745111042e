package codec

import (
	"slices"

	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/proto"

	"github.com/rebuf/rebuf/internal/block"
	"github.com/rebuf/rebuf/internal/check/sample"
	"github.com/rebuf/rebuf/internal/payload"
	"github.com/rebuf/rebuf/internal/poolconfig"
	"github.com/rebuf/rebuf/pool"
)

// A dryRun decodes messages as a payload scope would. Their methods follow no rule, so it has
// a heap of its own, which reuses nothing, and all else is ordinary objects.
type dryRun struct {
	watcher *sample.DryRun
	coder   *payload.Coder
	chosen  handoff[*sample.Message]
}

func newDryRun(watcher *sample.DryRun, c payload.Config) *dryRun {
	nothing := pool.Nop()
	c.Heap, c.Budget = block.NewDryRunHeap(nothing, watcher), poolconfig.BudgetOf(nothing)
	return &dryRun{watcher: watcher, coder: payload.New(c)}
}

// HasDryRun reports whether the Engine was given a DryRun.
func (e *Engine) HasDryRun() bool { return e.dryRun != nil }

// choosesForDryRun reports whether the dry run wants m, and no scope does.
func (c *Codec) choosesForDryRun(m proto.Message, p *payload.Plan) bool {
	if !c.dryRun.watcher.Chooses() {
		return false
	}
	if c.links == nil {
		return true
	}
	return !c.links.expects(m) && (!c.mayDecodeRequests() || !c.links.requests.awaited(p.NameOf(m)))
}

// decodeForDryRun fills m, and leaves what either kind of scope would lend for CollectDryRun.
func (e *Engine) decodeForDryRun(data mem.BufferSlice, m proto.Message, p *payload.Plan) error {
	e.forgetRequest(m)
	coder := e.dryRun.coder
	var memory block.List
	err := coder.Decode(data, m, coder.PlanOf(m), &memory)
	payloads := slices.Collect(memory.Slices)
	memory.Abandon()
	if err != nil {
		return err
	}
	parts := p.WatchParts(m, payloads, sample.MaxParts)
	e.dryRun.chosen.put(m, e.dryRun.watcher.NewMessage(payloads, parts))
	return nil
}

// CollectDryRun returns the sample of v, just received, or nil. The caller may just drop it.
func (e *Engine) CollectDryRun(v any) *sample.Message {
	if e.dryRun == nil {
		return nil
	}
	return e.dryRun.chosen.take(v)
}
