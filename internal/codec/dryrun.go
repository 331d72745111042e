package codec

import (
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/proto"

	"github.com/rebuf/rebuf/internal/block"
	"github.com/rebuf/rebuf/internal/payload"
	"github.com/rebuf/rebuf/internal/poolconfig"
	"github.com/rebuf/rebuf/internal/survey"
	"github.com/rebuf/rebuf/pool"
)

// A DryRunWatcher follows a few of the messages that no scope lends. It takes over every
// allocation that it is offered.
type DryRunWatcher interface {
	block.Watcher
	// Chooses reports whether to watch the next message.
	Chooses() bool
}

// A dryRun decodes messages as a scope would. Their methods follow no rule, so it has a
// heap of its own, which reuses nothing.
type dryRun struct {
	watcher DryRunWatcher
	coder   *payload.Coder
	lent    handoff[block.List]
}

func newDryRun(watcher DryRunWatcher, c payload.Config) *dryRun {
	nothing := pool.Nop()
	c.Heap, c.Budget = block.NewDryRunHeap(nothing, watcher), poolconfig.BudgetOf(nothing)
	return &dryRun{watcher: watcher, coder: payload.New(c)}
}

// HasDryRun reports whether the Engine was given a DryRunWatcher.
func (e *Engine) HasDryRun() bool { return e.dryRun != nil }

// choosesForDryRun reports whether the dry run wants m, and no scope does.
func (c *Codec) choosesForDryRun(m proto.Message, p *payload.Plan) bool {
	if !c.dryRun.watcher.Chooses() {
		return false
	}
	if c.links == nil {
		return true
	}
	return !c.links.expects(m) && (c.role == Client || !c.links.requests.awaited(p.NameOf(m)))
}

// decodeForDryRun fills m as the kind of scope that suits it would, for CollectDryRun.
func (e *Engine) decodeForDryRun(data mem.BufferSlice, m proto.Message, p *payload.Plan) error {
	e.forgetRequest(m)
	payloads, parts := e.coder.PayloadBytes(data, data.Len(), m, p), e.coder.PartBytes(data, data.Len(), m, p)
	whole := survey.PrefersWhole(uint64(payloads), uint64(payloads+parts))

	coder := e.dryRun.coder
	var memory block.List
	var err error
	if whole {
		_, err = coder.DecodeWhole(data, m, coder.PlanOf(m), &memory)
	} else {
		err = coder.Decode(data, m, coder.PlanOf(m), &memory)
	}
	if err == nil {
		e.dryRun.lent.put(m, memory)
	}
	return err
}

// CollectDryRun returns the memory of v, just received, if a dry run chose it. The caller
// owns that memory, which is never reused, and may just drop it.
func (e *Engine) CollectDryRun(v any) block.List {
	if e.dryRun == nil {
		return block.List{}
	}
	return e.dryRun.lent.take(v)
}
