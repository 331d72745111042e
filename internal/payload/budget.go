package payload

import (
	"sync/atomic"

	"github.com/rebuf/rebuf/internal/idle"
)

// An arenaBudget is the pool's budget, with a count of what arenas take of it.
type arenaBudget struct {
	idle.Budget
	kept atomic.Int64
}

func (b *arenaBudget) Reserve(bytes int64) idle.Verdict {
	verdict := b.Budget.Reserve(bytes)
	if verdict == idle.Keep {
		b.kept.Add(bytes)
	}
	return verdict
}

func (b *arenaBudget) Release(bytes int64) {
	b.kept.Add(-bytes)
	b.Budget.Release(bytes)
}

// IdleArenaBytes returns the memory of the arenas that wait for reuse.
func (c *Coder) IdleArenaBytes() int64 { return c.plans.arenaBudget.kept.Load() }
