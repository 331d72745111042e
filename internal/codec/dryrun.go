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
}

func newDryRun(watcher DryRunWatcher, c payload.Config) *dryRun {
	nothing := pool.Nop()
	c.Heap, c.Budget = block.NewDryRunHeap(nothing, watcher), poolconfig.BudgetOf(nothing)
	return &dryRun{watcher, payload.New(c)}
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

// decodeForDryRun fills m as the kind of scope that suits it would, and returns what that lent.
func (e *Engine) decodeForDryRun(data mem.BufferSlice, m proto.Message, p *payload.Plan) (block.List, error) {
	e.forgetRequest(m)
	payloads := uint64(e.coder.PayloadBytes(data, m, p))
	whole := survey.PrefersWhole(payloads, payloads+uint64(e.coder.PartBytes(data, m, p)))

	coder := e.dryRun.coder
	var memory block.List
	var err error
	if whole {
		_, err = coder.DecodeWhole(data, m, coder.PlanOf(m), &memory)
	} else {
		err = coder.Decode(data, m, coder.PlanOf(m), &memory)
	}
	return memory, err
}
